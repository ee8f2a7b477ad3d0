package fix

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"

	"whymem/internal/analysis/trial"
	"whymem/internal/app/folder"
	"whymem/internal/fault"
)

const maxFileStem = 40

var notInFileNames = regexp.MustCompile(`[^\w,.+-]+`)

// runFiles is the path of one run's files, without their extensions.
type runFiles string

func filesOf(parent string, number int, treatment trial.Treatment) runFiles {
	name := notInFileNames.ReplaceAllString(treatment.Name(), "_")
	return runFiles(filepath.Join(parent, fmt.Sprintf("%02d-%s", number, name[:min(len(name), maxFileStem)])))
}

func (f runFiles) recording() string { return string(f) + folder.Extension }
func (f runFiles) log() string       { return string(f) + ".log" }
func (f runFiles) loadLog() string   { return string(f) + ".load.log" }

func (f runFiles) createLog() (*os.File, error) {
	log, err := folder.CreateNew(f.log())
	if err != nil {
		return nil, fmt.Errorf("cannot write %s: %w", f.log(), fault.WithoutPath(err))
	}
	return log, nil
}

// remove makes way for another start of the same run, which fails if a file has stayed.
func (f runFiles) remove() {
	for _, path := range []string{f.recording(), f.log(), f.loadLog()} {
		_ = os.Remove(path)
	}
}
