package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"whymem/internal/collect"
	"whymem/internal/diagnose"
	"whymem/internal/procfs"
	"whymem/internal/record"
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
	case errors.Is(err, fs.ErrExist):
		return nil, fmt.Errorf("%s exists, and whymem never overwrites; give -o a new name or a folder", output)
	case errors.Is(err, fs.ErrNotExist) || strings.HasSuffix(output, "/") && !errors.Is(err, fs.ErrPermission):
		return nil, fmt.Errorf("cannot write %s: the folder %s does not exist; create it first", output, filepath.Dir(output))
	default:
		return nil, fmt.Errorf("cannot write %s: %w; give -o another place", output, cause(err))
	}
}

// findRecording takes a file as it is, and for a folder its newest recording.
func findRecording(path string) (string, error) {
	info, err := os.Stat(path)
	if err != nil {
		return "", fmt.Errorf("cannot read %s: %w; name a recording that whymem run made", path, cause(err))
	}
	if !info.IsDir() {
		return path, nil
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return "", fmt.Errorf("cannot list %s: %w; name the recording itself", path, cause(err))
	}
	var newest fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && !info.IsDir() && filepath.Ext(entry.Name()) == extension {
			if newest == nil || info.ModTime().After(newest.ModTime()) {
				newest = info
			}
		}
	}
	if newest == nil {
		where, _ := filepath.Abs(path)
		return "", fmt.Errorf("no recording (*%s) in %s; name one, or make one with: whymem run -- COMMAND", extension, where)
	}
	return filepath.Join(path, newest.Name()), nil
}

// readReport diagnoses a recording, or a folder's newest, and returns its path too.
func readReport(given string) (string, *diagnose.Report, error) {
	path, err := findRecording(given)
	if err != nil {
		return "", nil, err
	}
	report, err := diagnoseFile(path)
	return path, report, err
}

func diagnoseFile(path string) (*diagnose.Report, error) {
	recording, err := record.Open(path)
	if errors.Is(err, fs.ErrPermission) {
		return nil, errPrivate(path)
	}
	if err != nil {
		return nil, err
	}
	proc := procfs.New("/proc")
	defer proc.Close()
	return diagnose.Diagnose(recording, livenessOf(proc, recording)), nil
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
