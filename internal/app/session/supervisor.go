package session

import (
	"os/signal"
	"runtime"
	"time"

	"whymem/internal/app/load"
	"whymem/internal/capture/collect"
	"whymem/internal/capture/guard"
	"whymem/internal/capture/launch"
	"whymem/internal/fault"
	"whymem/internal/record"
)

// firstTick comes soon, so that even a brief command is measured once.
const firstTick = 20 * time.Millisecond

// supervisor connects a running job with its collector and its guard. Either of those two may be nil.
type supervisor struct {
	job       *launch.Job
	collector *collect.Collector
	guard     *guard.Guard
	requests  <-chan Request
	// needsCollector keeps the collector at work when it cannot write, since remedies and relief go through it.
	needsCollector bool
	failure        error
	restoreGC      func()
	stallCode      int
	say            func(string, ...any)
}

// await returns when the command has ended, and after a stop when the whole tree has.
func (s *supervisor) await() (result Result) {
	var guarding chan struct{}
	if s.guard != nil {
		guarding = s.guard.Done
	}
	for running := true; running || guarding != nil; {
		select {
		case exit := <-s.job.Exits():
			if exit.PID != s.job.PID {
				continue // an orphan's
			}
			running, result.Exit = false, exit
			if s.guard != nil {
				s.guard.Release()
			}
		case <-guarding:
			var failure error
			result.Stop, failure = s.guard.Outcome()
			if failure != nil {
				s.say("the job is no longer guarded: %v", failure)
			}
			guarding = nil
		}
	}
	return result
}

// supervise records the job to its end. Another goroutine waits for that, since the collector can block on any file.
func (s *supervisor) supervise(header record.Header) (result Result) {
	stopSignal := watchStopSignals()
	defer signal.Stop(stopSignal)
	var calls chan func(guard.Recorder)
	if s.guard != nil {
		s.guard.Start()
		calls = s.guard.Calls
	}
	ended := make(chan Result, 1)
	go func() {
		end := s.await()
		ended <- end
		awaitStall()
		sayWithTimeout(s.say, "nothing has moved since the job ended, as when a disk hangs; there is no verdict, and the recording may be incomplete")
		status := end.Status()
		if s.stallCode != 0 {
			status = launch.Exit{Code: s.stallCode}
		}
		launch.Mirror(status)
	}()
	s.record(func() error { return s.collector.Begin(header, s.job.PID) })
	timer, watch := time.NewTimer(firstTick), time.NewTimer(firstTick)
	for running := true; running || len(calls) > 0; {
		select {
		case result = <-ended:
			running = false
		case call := <-calls:
			s.record(func() error { call(announcer{s.collector, s.say}); return nil })
		case request := <-s.requests:
			for len(calls) > 0 { // a cell that was interrupted asks why
				call := <-calls
				s.record(func() error { call(announcer{s.collector, s.say}); return nil })
			}
			s.record(func() error { return request.Do(s.collector) })
			close(request.Done)
			if !request.IsRoutine {
				timer.Reset(firstTick)
			}
		case <-timer.C:
			if s.restoreGC == nil && load.HeapIsLarge() {
				s.restoreGC = load.CollectOften()
			}
			s.record(func() error {
				wait, err := s.collector.Tick()
				timer.Reset(wait)
				if s.collector.IsWatching() {
					watch.Reset(0)
				}
				return err
			})
		case <-watch.C:
			s.record(func() error {
				if s.collector.IsWatching() {
					watch.Reset(s.collector.Watch())
				}
				return nil
			})
		}
	}
	if s.restoreGC != nil {
		defer s.restoreGC()
	}
	s.record(func() error { s.recordStopSignal(stopSignal); return nil })
	s.record(func() error { return s.collector.End(result.Exit.Code, int(result.Exit.Signal)) })
	return result
}

// record does some of the collector's work. A panic ends only the recording: if whymem is PID 1 of a container, its
// own end would kill the job.
func (s *supervisor) record(work func() error) {
	if s.collector == nil {
		return
	}
	// Only for the work: waking a goroutine that is locked takes two more switches between threads.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer fault.Handle(func(cause error) {
		s.needsCollector = false
		s.fail(cause)
	})
	if s.guard != nil {
		s.collector.Guarded(s.guard.Headroom())
	}
	err := work()
	if s.guard != nil {
		written, other := s.collector.Shared()
		s.guard.Learn(guard.Observations{Written: written, SharedOnly: other, Importing: s.collector.IsImporting()})
	}
	if err != nil {
		s.fail(err)
	}
}

func (s *supervisor) fail(err error) {
	if s.failure == nil {
		s.failure = err
		s.say("the recording is incomplete, and the job is unaffected: %v", err)
	}
	if !s.needsCollector {
		s.collector.StopListening()
		s.collector = nil
	}
}
