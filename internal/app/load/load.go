// Package load is the one way from files and folders to a report.
package load

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"whymem/internal/analysis/diagnose"
	"whymem/internal/analysis/report"
	"whymem/internal/fault"
	"whymem/internal/record"
)

// Report diagnoses one recording, with any ranks inside it, and adds the sentences.
func Report(recording *record.Recording, liveness diagnose.Liveness) *report.Report {
	return Job{}.Report(recording, liveness)
}

// File diagnoses the recording at a path.
func File(path string) (*report.Report, error) {
	snapshot, err := Job{Path: path}.readOne(record.Ample)
	return snapshot.Report, err
}

// FileLean is File in less memory. It is for a recorder, whose memory counts against its job's limit.
func FileLean(path string) (*report.Report, error) {
	defer CollectOften()()
	snapshot, err := Job{Path: path}.readOne(record.Lean)
	return snapshot.Report, err
}

// Open opens a recording for a reader that follows it as it grows.
func Open(path string) (*os.File, error) {
	file, err := os.Open(path)
	switch {
	case errors.Is(err, fs.ErrPermission):
		return nil, errPrivate(path)
	case err != nil:
		return nil, fmt.Errorf("cannot read %s: %w", path, fault.WithoutPath(err))
	}
	return file, nil
}

func errPrivate(path string) error {
	return fmt.Errorf("cannot read %s: permission denied; a recording is private to its owner until they share it", path)
}
