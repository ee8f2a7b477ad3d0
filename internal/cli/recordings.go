package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"whymem/internal/analysis/diagnose"
	"whymem/internal/analysis/report"
	"whymem/internal/app/load"
	"whymem/internal/app/publish"
	"whymem/internal/capture/collect"
	"whymem/internal/record"
	"whymem/internal/sys/procfs"
)

const extension = ".wm"

// cause strips the operation and path from an error whose sentence names them already.
func cause(err error) error {
	var detailed *fs.PathError
	if errors.As(err, &detailed) {
		return detailed.Err
	}
	return err
}

func createNew(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL|os.O_APPEND, 0o600)
}

// createIn makes a file whose name no other task, on this host or another, will choose.
func createIn(folder string) (*os.File, error) {
	host, _ := os.Hostname()
	host, _, _ = strings.Cut(strings.ReplaceAll(host, "/", "_"), ".")
	stem := fmt.Sprintf("whymem-%s-%s-%d", time.Now().Format("20060102-150405"), host, os.Getpid())
	if task := ownTask(); task.Size > 1 {
		stem += fmt.Sprint("-rank", task.Rank)
	}
	file, err := createNew(filepath.Join(folder, stem+extension))
	// Containers can share a host name and a PID.
	for n := 2; errors.Is(err, fs.ErrExist); n++ {
		file, err = createNew(filepath.Join(folder, fmt.Sprintf("%s-%d%s", stem, n, extension)))
	}
	return file, err
}

// createRecording never overwrites. Where no output was asked for, a read-only folder does not stop the job.
func createRecording(output string) (*os.File, error) {
	if output == "" {
		file, err := createIn(".")
		if err == nil {
			return file, nil
		}
		if file, _ = createIn(os.TempDir()); file == nil {
			return nil, fmt.Errorf("cannot write a recording here (%w) or in %s; name a place with -o", cause(err), os.TempDir())
		}
		say("cannot write here (%v), so the recording is %s", cause(err), file.Name())
		return file, nil
	}
	create := createNew
	if info, err := os.Stat(output); err == nil && info.IsDir() {
		create = createIn
	}
	file, err := create(output)
	switch {
	case err == nil:
		return file, nil
	case errors.Is(err, fs.ErrExist) && ownTask().Size > 1:
		return nil, fmt.Errorf("%s exists; each rank needs a file of its own, so give -o a folder", output)
	case errors.Is(err, fs.ErrExist):
		return nil, fmt.Errorf("%s exists, and whymem never overwrites; give -o a new name or a folder", output)
	case errors.Is(err, fs.ErrNotExist) || strings.HasSuffix(output, "/") && !errors.Is(err, fs.ErrPermission):
		return nil, fmt.Errorf("cannot write %s: the folder %s does not exist; create it first", output, filepath.Dir(output))
	default:
		return nil, fmt.Errorf("cannot write %s: %w; give -o another place", output, cause(err))
	}
}

// recordingsIn takes a file as it is, and for a folder its recordings, the one that was last written first.
func recordingsIn(path string) ([]string, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w; name a recording that whymem run made", path, cause(err))
	}
	if !info.IsDir() {
		return []string{path}, nil
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, fmt.Errorf("cannot list %s: %w; name the recording itself", path, cause(err))
	}
	var paths []string
	written := map[string]time.Time{}
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) != extension {
			continue
		}
		// To open a FIFO, or a link to one, waits for a writer that may never come.
		name := filepath.Join(path, entry.Name())
		if info, err := os.Stat(name); err == nil && info.Mode().IsRegular() {
			paths, written[name] = append(paths, name), info.ModTime()
		}
	}
	if len(paths) == 0 {
		where, _ := filepath.Abs(path)
		return nil, fmt.Errorf("no recording (*%s) in %s; name one, or make one with: whymem run -- COMMAND", extension, where)
	}
	slices.SortStableFunc(paths, func(a, b string) int { return written[b].Compare(written[a]) })
	return paths, nil
}

// findRecording takes a file as it is, and for a folder its newest recording.
func findRecording(path string) (string, error) {
	paths, err := recordingsIn(path)
	if err != nil {
		return "", err
	}
	return paths[0], nil
}

func diagnoseFile(path string) (*report.Report, error) { return diagnoseWithin(path, record.Ample) }

// diagnoseLean is for a recorder, whose memory counts against its job's limit.
func diagnoseLean(path string) (*report.Report, error) {
	defer publish.CollectOften()()
	return diagnoseWithin(path, record.Lean)
}

func diagnoseWithin(path string, room record.Room) (*report.Report, error) {
	recording, err := record.OpenWithin(path, room)
	if errors.Is(err, fs.ErrPermission) {
		return nil, errPrivate(path)
	}
	if err != nil {
		return nil, err
	}
	proc := procfs.New("/proc")
	defer proc.Close()
	return load.Report(recording, livenessOf(proc, recording)), nil
}

func errPrivate(path string) error {
	return fmt.Errorf("cannot read %s: permission denied; a recording is private to its owner until they share it", path)
}

func livenessOf(proc *procfs.FS, recording *record.Recording) (liveness diagnose.Liveness) {
	liveness.Recorder, liveness.Job = collect.StillRuns(proc, recording.Header)
	if recording.Header.Boot != proc.BootID() {
		liveness.Recorder = isFresh(recording, time.Now())
	}
	return liveness
}

// isFresh tells whether a recording from another machine is still being written, as when it is read on a login node.
func isFresh(recording *record.Recording, now time.Time) bool {
	// It gains a line every second, but a network file system may show that a minute late.
	const lag = time.Minute
	return now.Sub(recording.Header.Started).Seconds()-recording.Duration() < lag.Seconds()
}
