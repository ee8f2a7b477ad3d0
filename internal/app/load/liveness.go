package load

import (
	"errors"
	"time"

	"whymem/internal/analysis/diagnose"
	"whymem/internal/app/folder"
	"whymem/internal/record"
	"whymem/internal/sys/procfs"
)

// Liveness tells whether the recorder and the job of a recording still run.
func Liveness(proc *procfs.FS, recording *record.Recording) (liveness diagnose.Liveness) {
	liveness.Recorder, liveness.Job = folder.StillRuns(proc, recording.Header)
	if recording.Header.Boot != proc.BootID() {
		liveness.Recorder = IsFresh(recording, time.Now())
	}
	return liveness
}

// IsFresh tells whether a recording from another machine is still being written, as when it is read on a login node.
func IsFresh(recording *record.Recording, now time.Time) bool {
	// It gains a line every second, but a network file system may show that a minute late.
	const lag = time.Minute
	return now.Sub(recording.Header.Started).Seconds()-recording.Duration() < lag.Seconds()
}

const (
	// A recording gains a line every second, so one that is silent for this long has failed.
	maxSilence  = 30 * time.Second
	rereadEvery = 100 * time.Millisecond
)

// Await returns a recording once it has been written up to a time.
func Await(path string, until time.Time) (*record.Recording, error) {
	proc := procfs.New("/proc")
	defer proc.Close()
	for deadline := time.Now().Add(maxSilence); ; time.Sleep(rereadEvery) {
		recording, err := record.Open(path)
		if err != nil || recording.Duration() >= until.Sub(recording.Header.Started).Seconds() {
			return recording, err
		}
		if isWritten, _ := folder.StillRuns(proc, recording.Header); !isWritten || time.Now().After(deadline) {
			return nil, errors.New("the recording stops before the calls do")
		}
	}
}

// IsBeingWritten reports whether a recording is unfinished and its recorder still runs.
func IsBeingWritten(path string) bool {
	recording, err := record.OpenWithin(path, record.Lean)
	if err != nil {
		return false
	}
	proc := procfs.New("/proc")
	defer proc.Close()
	return recording.End == nil && Liveness(proc, recording).Recorder
}
