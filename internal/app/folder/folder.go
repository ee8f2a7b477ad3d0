// Package folder manages the recordings in an output folder: it creates and locks a new one, finds those that were cut
// off, and deletes the oldest when asked. Other ranks and replicas may be writing there, on this machine or another.
package folder

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"whymem/internal/record"
	"whymem/internal/sys/procfs"
)

const (
	// Silence is how long a recording must be unchanged to count as dead, if no lock shows that. It gains a line every
	// second, but a network file system may show that a minute late.
	Silence = 90 * time.Second
	// To be deleted it must be unchanged for longer than a file server takes to come back.
	silenceToDelete = 15 * time.Minute
	// These bound the time that a folder of thousands adds to a start. Anything older than maxFinished finished
	// recordings has been seen by those runs.
	maxInspected, maxFinished = 64, 12
)

// ownName matches the names that whymem gives, and finds the rank in them. It is compiled only where there are files.
var ownName = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^whymem-\d{8}-\d{6}-.*?-\d+(?:-rank(\d+))?(?:-\d+)?\.wm$`)
})

func rankIn(name string) string {
	if match := ownName().FindStringSubmatch(name); match != nil {
		return match[1]
	}
	return ""
}

// Folder is an output folder, as one run sees it.
type Folder struct {
	Path string
	// Own is the name of the run's recording, and Header its header.
	Own    string
	Header record.Header
	Proc   *procfs.FS
}

// Entry is a recording that whymem made for this user.
type Entry struct {
	Path   string
	Header record.Header

	written             time.Time
	isFinished, isAlive bool
	// isUnlocked is set if its recorder's lock is gone, and the kernel that locked it is ours.
	isUnlocked bool
}

// names lists the recordings by their names alone, newest first.
func (f *Folder) names(wanted func(rank string) bool) ([]string, error) {
	entries, err := os.ReadDir(f.Path)
	var names []string
	for _, entry := range slices.Backward(entries) {
		if name := entry.Name(); name != f.Own && entry.Type().IsRegular() && ownName().MatchString(name) && wanted(rankIn(name)) {
			names = append(names, name)
		}
	}
	return names, err
}

// inspect returns nil for a link, another user's file, and one without a header.
func (f *Folder) inspect(name string) *Entry {
	entry := &Entry{Path: filepath.Join(f.Path, name)}
	file, err := os.OpenFile(entry.Path, os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer file.Close()
	// The lock is asked for first: a recorder that ends between the two is then seen alive, and not cut off.
	locked, lockErr := isLocked(file)
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() || int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() {
		return nil
	}
	entry.Header, err = record.OpenHeader(entry.Path)
	if err != nil || entry.Header.Format == 0 {
		return nil
	}
	entry.written, entry.isFinished = info.ModTime(), record.HasEnd(file, info.Size())
	recorder, job := StillRuns(f.Proc, entry.Header)
	entry.isAlive = locked || recorder || job && !entry.isFinished
	// Locks may not reach from one machine to another.
	entry.isUnlocked = !locked && lockErr == nil && entry.Header.Locked && entry.Header.Boot != "" && entry.Header.Boot == f.Proc.BootID()
	return entry
}

// now is the file server's time, which need not be ours.
func (f *Folder) now() time.Time {
	if info, err := os.Stat(filepath.Join(f.Path, f.Own)); err == nil {
		return info.ModTime()
	}
	return time.Time{}
}

func (e *Entry) isDead(now time.Time, silence time.Duration) bool {
	return !e.isFinished && !e.isAlive && (e.isUnlocked || now.Sub(e.written) > silence)
}

// CutOff returns this rank's dead recordings that no run has reported, newest first. isUnsure is set if there is one
// that only Silence can tell from a live one.
func (f *Folder) CutOff() (dead []*Entry, isUnsure bool) {
	names, _ := f.names(func(rank string) bool { return rank == rankIn(f.Own) }) // a folder may be ours to write and not to list
	now, finished := f.now(), 0
	for _, name := range names[:min(len(names), maxInspected)] {
		if _, err := os.Lstat(markerOf(filepath.Join(f.Path, name))); err == nil {
			continue
		}
		switch entry := f.inspect(name); {
		case entry == nil || entry.isAlive:
		case entry.isFinished:
			finished++
			if finished == maxFinished {
				return dead, isUnsure
			}
		case entry.isDead(now, Silence):
			dead = append(dead, entry)
		default:
			isUnsure = true
		}
	}
	return dead, isUnsure
}

func markerOf(path string) string {
	return filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".told")
}

// Claim reports whether this run is the first to report a recording.
func (e *Entry) Claim() bool {
	marker, err := os.OpenFile(markerOf(e.Path), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err == nil {
		_ = marker.Close()
	}
	return !errors.Is(err, os.ErrExist)
}

// Prune deletes the oldest recordings until so many are left, this run's among them, or until none may be deleted.
func (f *Folder) Prune(keep int) error {
	// So that a thousand ranks do not each read a thousand headers, only the first looks at the others' recordings.
	own := rankIn(f.Own)
	names, err := f.names(func(rank string) bool { return own == "" || own == "0" || rank == "" || rank == own })
	if err != nil || len(names) < keep {
		return err
	}
	var entries []*Entry
	for _, name := range names {
		if entry := f.inspect(name); entry != nil {
			entries = append(entries, entry)
		}
	}
	slices.SortStableFunc(entries, func(a, b *Entry) int { return b.Header.Started.Compare(a.Header.Started) })
	kept, now, excess := f.siblings(entries), f.now(), len(entries)+1-keep
	for _, entry := range slices.Backward(entries) {
		if excess <= 0 || kept[entry] || entry.isAlive || !entry.isFinished && !entry.isDead(now, silenceToDelete) {
			continue
		}
		if err := unix.Unlink(entry.Path); err != nil && !errors.Is(err, unix.ENOENT) { // a sibling may be first
			return &os.PathError{Op: "delete", Path: entry.Path, Err: err}
		}
		_ = unix.Unlink(markerOf(entry.Path))
		excess--
	}
	return nil
}

// siblings finds what may be the other ranks of this attempt, among entries that are newest first. Two starts by hand
// look alike, but this one's are then the newest of each rank.
func (f *Folder) siblings(entries []*Entry) map[*Entry]bool {
	own, isRanked := record.TaskOf(f.Header.Environment)
	found, seen := map[*Entry]bool{}, map[int]bool{own.Rank: true}
	for _, entry := range entries {
		task, hasRank := record.TaskOf(entry.Header.Environment)
		if isRanked && hasRank && !seen[task.Rank] && entry.Header.Attempt() == f.Header.Attempt() {
			found[entry], seen[task.Rank] = true, true
		}
	}
	return found
}
