// Package tests runs a test suite under whymem, for `pytest --whymem`, and answers the plugin meanwhile.
package tests

import (
	"fmt"
	"os"
	"path/filepath"
	"time"

	"whymem/internal/app/folder"
	"whymem/internal/app/load"
	"whymem/internal/app/session"
	"whymem/internal/capture/launch"
)

const (
	// addressVariable tells python/whymem/_suite_start.py where to connect. It is empty if nobody listens.
	addressVariable = "WHYMEM_SUITE_SOCKET"
	// keptRecordings is how many stay in the default folder.
	keptRecordings = 10
)

// Result is how a suite's run went.
type Result struct {
	session.Result
	// WasReported is set if pytest has shown the report of its last tests itself.
	WasReported bool
}

// Run runs a command that runs pytest. A fault of whymem's own costs the recording, and never the tests.
func Run(command []string, job session.Options) (Result, error) {
	result, err := runRecorded(command, job)
	if err == nil || job.Limit.IsSet() || job.For > 0 || len(job.Remedies.IDs()) > 0 || launch.Check(command) != nil {
		return result, err
	}
	job.Say("the tests run unrecorded: %v", err)
	if err := os.Setenv(addressVariable, ""); err != nil {
		return Result{}, err
	}
	ran, err := session.RunUnrecorded(command, job)
	return Result{Result: ran}, err
}

func runRecorded(command []string, job session.Options) (Result, error) {
	path, err := newPath(job.Output)
	if err != nil {
		return Result{}, err
	}
	s, err := listen(path)
	if err != nil {
		return Result{}, err
	}
	defer s.listener.Close()
	if err := os.Setenv(addressVariable, s.name); err != nil {
		return Result{}, err
	}
	job.Output, job.Requests, job.IsSuite = path, s.requests, true
	ran, err := session.Run(command, job)
	return Result{ran, s.wasReported.Load()}, err
}

// newPath names the recording. By default it is outside the project, where a test might come upon it.
func newPath(output string) (string, error) {
	name := fmt.Sprintf("tests-%s-%d%s", time.Now().UTC().Format("20060102-150405"), os.Getpid(), folder.Extension)
	if folder.Exists(output) {
		return filepath.Join(output, name), nil
	} else if output != "" {
		return output, nil
	}
	cache, err := os.UserCacheDir()
	place := filepath.Join(cache, "whymem", "tests")
	if err != nil || !canWrite(place) {
		place, err = os.MkdirTemp("", "whymem-tests-")
		return filepath.Join(place, name), err
	}
	earlier, _ := filepath.Glob(filepath.Join(place, "tests-*"+folder.Extension))
	for _, path := range earlier[:max(len(earlier)-keptRecordings+1, 0)] {
		if !load.IsBeingWritten(path) {
			_ = os.Remove(path) // another run may have
		}
	}
	return filepath.Join(place, name), nil
}

func canWrite(place string) bool {
	if os.MkdirAll(filepath.Dir(place), 0o755) != nil || os.MkdirAll(place, 0o700) != nil {
		return false
	}
	trial, err := os.CreateTemp(place, ".trial-")
	return err == nil && trial.Close() == nil && os.Remove(trial.Name()) == nil
}
