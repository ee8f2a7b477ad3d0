package top

import (
	"context"
	"fmt"
	"time"

	"whymem/internal/analysis/report"
	"whymem/internal/app/load"
	"whymem/internal/app/session"
	"whymem/internal/fault"
	"whymem/internal/record"
	"whymem/internal/sys/procfs"
	"whymem/internal/view/text"
)

// recordingFeed follows one recording, and reads each byte of it once.
type recordingFeed struct {
	*record.Follower
	// job has no Path if we watch it ourselves, and failure then says why that has stopped.
	job     load.Job
	failure chan error
	stop    func()
	proc    *procfs.FS
	// isElsewhere is set if the file grows though its recorder is not to be seen, as in another container.
	isElsewhere bool

	report *report.Report
	isOver bool
	// diagnosed is how many lines the report covers, and notBefore the earliest time for the next one.
	diagnosed int
	notBefore time.Time
}

func followFile(job load.Job) (*recordingFeed, error) {
	path := job.Path
	file, err := load.Open(path)
	if err != nil {
		return nil, err
	}
	f := &recordingFeed{Follower: record.Follow(file), job: job, proc: procfs.New("/proc"), stop: func() { file.Close() }}
	if err := f.await(f.HasBegun, recorderSilence); err != nil {
		return nil, err
	}
	if !f.HasBegun() {
		return nil, fmt.Errorf("%s is empty or cut off, and nothing is writing to it", path)
	}
	if covered := f.Duration(); !f.IsComplete() && !load.Liveness(f.proc, f.Recording).Recorder && load.IsFresh(f.Recording, time.Now()) {
		hasGrown := func() bool { return f.Duration() > covered }
		err = f.await(hasGrown, recorderSilence)
		f.isElsewhere = hasGrown()
	}
	return f, err
}

func followTarget(job *session.Target) (*recordingFeed, error) {
	ctx, cancel := context.WithCancel(context.Background())
	lines, done := &spool{}, make(chan struct{})
	f := &recordingFeed{Follower: record.Follow(lines), proc: procfs.New("/proc"), failure: make(chan error, 1)}
	f.stop = func() { cancel(); <-done }
	go func() {
		defer close(done)
		defer fault.Handle(func(cause error) { f.failure <- cause }) // a panic here would leave the terminal raw
		if err := job.Watch(ctx, lines, func(string, ...any) {}); err != nil {
			f.failure <- err
		}
	}()
	return f, f.await(func() bool { return len(f.Samples) > 0 || f.IsComplete() }, firstFrameWait)
}

func (f *recordingFeed) catchUp() error {
	select {
	case err := <-f.failure:
		return err
	default:
	}
	if err := f.CatchUp(); err != nil {
		return fmt.Errorf("%s %w", f.job.Path, err)
	}
	return nil
}

// await reads on until a condition holds, or the time is up.
func (f *recordingFeed) await(holds func() bool, timeout time.Duration) error {
	for deadline := time.Now().Add(timeout); ; time.Sleep(pollEvery) {
		if err := f.catchUp(); err != nil || holds() || time.Now().After(deadline) {
			return err
		}
	}
}

// update reads what is new, and diagnoses the run again if that is more than heartbeats.
func (f *recordingFeed) update() error {
	err := f.catchUp()
	liveness := load.Liveness(f.proc, f.Recording)
	liveness.Recorder = liveness.Recorder || f.job.Path == "" || f.isElsewhere && load.IsFresh(f.Recording, time.Now())
	if err == nil && !liveness.Recorder {
		err = f.catchUp() // it may have written its last line and gone since we read
	}
	if err != nil {
		return err
	}
	f.isOver = f.IsComplete() || !liveness.Recorder
	lines := f.Changes
	if began := time.Now(); f.report == nil || f.isOver || lines != f.diagnosed && began.After(f.notBefore) {
		f.report, f.diagnosed = f.job.Report(f.Recording, liveness), lines
		f.report.Timeline() // built now, before the recording grows, and at this budget's cost
		f.notBefore = nextDiagnosis(began)
	}
	return nil
}

func (f *recordingFeed) latest() text.Live {
	return text.Live{Report: f.report, Recording: f.Recording, IsOver: f.isOver}
}

func (f *recordingFeed) path() string { return f.job.Path }
func (f *recordingFeed) close()       { f.stop() }
