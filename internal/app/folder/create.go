package folder

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"whymem/internal/fault"
	"whymem/internal/record"
)

// CreateNew creates a private file, and fails if it exists.
func CreateNew(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL|os.O_APPEND, 0o600)
}

// createIn makes a file whose name no other task, on this host or another, will choose.
func createIn(folder string, task record.Task) (*os.File, error) {
	host, _ := os.Hostname()
	host, _, _ = strings.Cut(strings.ReplaceAll(host, "/", "_"), ".")
	stem := fmt.Sprintf("whymem-%s-%s-%d", time.Now().Format("20060102-150405"), host, os.Getpid())
	if task.Size > 1 {
		stem += fmt.Sprint("-rank", task.Rank)
	}
	file, err := CreateNew(filepath.Join(folder, stem+Extension))
	// Containers can share a host name and a PID.
	for n := 2; errors.Is(err, fs.ErrExist); n++ {
		file, err = CreateNew(filepath.Join(folder, fmt.Sprintf("%s-%d%s", stem, n, Extension)))
	}
	return file, err
}

// CreateRecording never overwrites. Where no output was asked for, a read-only folder does not stop the job.
func CreateRecording(output string, task record.Task, say func(string, ...any)) (*os.File, error) {
	if output == "" {
		file, err := createIn(".", task)
		if err == nil {
			return file, nil
		}
		file, _ = createIn(os.TempDir(), task)
		if file == nil {
			return nil, fmt.Errorf("cannot write a recording here (%w) or in %s; name a place with -o", fault.WithoutPath(err), os.TempDir())
		}
		say("cannot write here (%v), so the recording is %s", fault.WithoutPath(err), file.Name())
		return file, nil
	}
	var file *os.File
	var err error
	if Exists(output) {
		file, err = createIn(output, task)
	} else {
		file, err = CreateNew(output)
	}
	switch {
	case err == nil:
		return file, nil
	case errors.Is(err, fs.ErrExist) && task.Size > 1:
		return nil, fmt.Errorf("%s exists; each rank needs a file of its own, so give -o a folder", output)
	case errors.Is(err, fs.ErrExist):
		return nil, fmt.Errorf("%s exists, and whymem never overwrites; give -o a new name or a folder", output)
	case errors.Is(err, fs.ErrNotExist) || strings.HasSuffix(output, "/") && !errors.Is(err, fs.ErrPermission):
		return nil, fmt.Errorf("cannot write %s: the folder %s does not exist; create it first", output, filepath.Dir(output))
	default:
		return nil, fmt.Errorf("cannot write %s: %w; give -o another place", output, fault.WithoutPath(err))
	}
}

// Exists reports whether a path names a folder.
func Exists(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}
