package top

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"sync"
	"time"

	"whymem/internal/analysis/report"
	"whymem/internal/app/load"
	"whymem/internal/app/session"
	"whymem/internal/fault"
	"whymem/internal/record"
	"whymem/internal/sys/procfs"
	"whymem/internal/view/text"
)

const (
	// Diagnosis goes through the whole run, and is put off while it would take more than this share of a core.
	diagnosisShare = 0.02
	// A recorder writes at least this often, so a file that stands still for longer has none.
	recorderSilence = 2500 * time.Millisecond
	pollEvery       = 20 * time.Millisecond
)

// feed is a job that top follows, with its latest diagnosis.
type feed struct {
	*record.Follower
	// path is "" for a job that we watch ourselves, and failure then says why that has stopped.
	path    string
	failure chan error
	close   func()
	proc    *procfs.FS
	// isElsewhere is set if the file grows though its recorder is not to be seen, as in another container.
	isElsewhere bool

	report *report.Report
	isOver bool
	// diagnosed is the count of lines that the report is of, and notBefore the time until which it must do.
	diagnosed int
	notBefore time.Time
}

// openFeed takes a number for a PID, unless a file or folder has that name.
func openFeed(given string) (*feed, error) {
	pid, isPID := session.ParsePID(given)
	if _, err := os.Stat(given); err == nil || !isPID {
		path, err := load.Newest(given)
		if err != nil {
			return nil, err
		}
		return followFile(path)
	}
	job, err := session.FindTarget(pid)
	switch {
	case err != nil:
		return nil, err
	case job.Recording != "":
		return followFile(job.Recording)
	default:
		return followTarget(job)
	}
}

func followFile(path string) (*feed, error) {
	file, err := load.Open(path)
	if err != nil {
		return nil, err
	}
	f := &feed{Follower: record.Follow(file), path: path, proc: procfs.New("/proc"), close: func() { file.Close() }}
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

func followTarget(job *session.Target) (*feed, error) {
	ctx, cancel := context.WithCancel(context.Background())
	lines, done := &spool{}, make(chan struct{})
	f := &feed{Follower: record.Follow(lines), proc: procfs.New("/proc"), failure: make(chan error, 1)}
	f.close = func() { cancel(); <-done }
	go func() {
		defer close(done)
		defer fault.Handle(func(cause error) { f.failure <- cause }) // a panic here would leave the terminal raw
		if err := job.Watch(ctx, lines, func(string, ...any) {}); err != nil {
			f.failure <- err
		}
	}()
	return f, f.await(func() bool { return len(f.Samples) > 0 || f.IsComplete() }, firstFrameWait)
}

func (f *feed) catchUp() error {
	select {
	case err := <-f.failure:
		return err
	default:
	}
	if err := f.CatchUp(); err != nil {
		return fmt.Errorf("%s %w", f.path, err)
	}
	return nil
}

// await reads on until something holds, or the patience is spent.
func (f *feed) await(holds func() bool, patience time.Duration) error {
	for deadline := time.Now().Add(patience); ; time.Sleep(pollEvery) {
		if err := f.catchUp(); err != nil || holds() || time.Now().After(deadline) {
			return err
		}
	}
}

// update reads what is new, and diagnoses the run again if that is more than heartbeats.
func (f *feed) update() error {
	err := f.catchUp()
	liveness := load.Liveness(f.proc, f.Recording)
	liveness.Recorder = liveness.Recorder || f.path == "" || f.isElsewhere && load.IsFresh(f.Recording, time.Now())
	if err == nil && !liveness.Recorder {
		err = f.catchUp() // it may have written its last line and gone since we read
	}
	if err != nil {
		return err
	}
	f.isOver = f.IsComplete() || !liveness.Recorder
	lines := f.Changes
	if began := time.Now(); f.report == nil || f.isOver || lines != f.diagnosed && began.After(f.notBefore) {
		f.report, f.diagnosed = load.Report(f.Recording, liveness), lines
		f.report.Timeline() // built now, before the recording grows, and at this budget's cost
		f.notBefore = began.Add(time.Duration(float64(time.Since(began)) / diagnosisShare))
	}
	return nil
}

func (f *feed) live(footer string) text.Live {
	return text.Live{Report: f.report, Recording: f.Recording, IsOver: f.isOver, Footer: footer}
}

// spool passes a recording from its collector to top without a file.
type spool struct {
	mu     sync.Mutex
	unread bytes.Buffer
}

func (s *spool) Write(frame []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.unread.Write(frame)
}

func (s *spool) Read(into []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.unread.Read(into)
}
