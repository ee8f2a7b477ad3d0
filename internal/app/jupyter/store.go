package jupyter

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"
)

// Store is the folder of a user's kernels' recordings.
type Store string

// recordingName has the time, which sorts them, the notebook's key, and the recorder's PID.
var recordingName = regexp.MustCompile(`^kernel-\d{8}-\d{6}\.\d{3}-[0-9a-f]{8}-\d+\.wm$`)

// DefaultStore is found when a kernel starts, so that one kernelspec can serve every user of a hub.
func DefaultStore() string {
	return filepath.Join(cmp.Or(os.Getenv("XDG_STATE_HOME"), "~/.local/state"), "whymem", "kernels")
}

// OpenStore creates the folder. A leading ~ is the home of whoever runs the kernel.
func OpenStore(folder string) (Store, error) {
	if rest, found := strings.CutPrefix(folder+"/", "~/"); found {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", err
		}
		folder = filepath.Join(home, rest)
	}
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return "", err
	}
	// A home that is over its quota must not keep a kernel from starting.
	trial, err := os.CreateTemp(folder, ".trial-")
	if err != nil {
		return "", err
	}
	return Store(folder), errors.Join(trial.Close(), os.Remove(trial.Name()))
}

// notebookKey is the same for the kernels of one notebook. Where Jupyter does not name the notebook, it is the same
// over restarts, which keep the connection file that the arguments name.
func notebookKey(arguments []string) string {
	here, _ := os.Getwd()
	sum := sha256.Sum256([]byte(here + "\x00" + cmp.Or(os.Getenv("JPY_SESSION_NAME"), strings.Join(arguments, " "))))
	return fmt.Sprintf("%x", sum[:4])
}

// NewPath names the recording of a kernel that starts now.
func (s Store) NewPath(key string) string {
	return filepath.Join(string(s), fmt.Sprintf("kernel-%s-%s-%d.wm", time.Now().UTC().Format("20060102-150405.000"), key, os.Getpid()))
}

// Latest is a notebook's newest recording, or "".
func (s Store) Latest(key string) string {
	for _, path := range s.newestFirst() {
		if strings.Contains(filepath.Base(path), "-"+key+"-") {
			return path
		}
	}
	return ""
}

// Prune deletes all but the newest recordings, except those that are still needed.
func (s Store) Prune(keep int, isNeeded func(path string) bool) {
	paths := s.newestFirst()
	for _, path := range paths[min(keep, len(paths)):] {
		if !isNeeded(path) {
			_ = os.Remove(path) // another kernel may have
		}
	}
}

// newestFirst lists only what this user's kernels wrote.
func (s Store) newestFirst() (paths []string) {
	entries, _ := os.ReadDir(string(s))
	for _, entry := range slices.Backward(entries) {
		if !recordingName.MatchString(entry.Name()) {
			continue
		}
		if info, err := entry.Info(); err == nil && info.Mode().IsRegular() && int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid() {
			paths = append(paths, filepath.Join(string(s), entry.Name()))
		}
	}
	return paths
}
