package fix

import (
	"fmt"
	"time"

	"whymem/internal/analysis/trial"
)

const (
	// readyPoll is long enough for the kernel's CPU ticks to tell a busy service from an idle one.
	readyPoll = 300 * time.Millisecond
	// A service that uses less than this share of a core is no longer starting. A prefork server listens before its
	// workers have imported anything, and the load's time is not to include that.
	settledCPU = 0.1
	// One that is idle for this long and has no socket takes its work in another way, as from a queue.
	idleWithoutSocket = 3 * time.Second
	// One that never settles gets its load after this share of the timeout, which leaves the rest for retries.
	settleShare = 0.5
)

// awaitReady reports whether the load may begin.
func (s *service) awaitReady() (bool, error) {
	if s.Ready != "" {
		return s.awaitCheck()
	}
	return s.awaitSettled(), nil
}

// awaitRetry is awaitReady after a failed attempt. A service that has only now begun to listen must settle again.
func (s *service) awaitRetry(pause time.Duration) bool {
	if event, _ := s.await(nil, pause); event != timeUp {
		return false
	}
	s.activity.findListeners()
	return s.wasListening || !s.activity.isListening() || s.awaitSettled()
}

func (s *service) awaitSettled() bool {
	last, lastBusy := s.activity.read(), time.Now()
	for {
		if event, _ := s.await(nil, readyPoll); event != timeUp {
			return false
		}
		now := s.activity.read()
		isSettled := now.isCalmSince(last, settledCPU)
		if !isSettled {
			lastBusy = time.Now()
		}
		last = now
		s.activity.findListeners()
		switch {
		case isSettled && s.activity.isListening(),
			!s.isListener && time.Since(lastBusy) >= idleWithoutSocket,
			s.isOverdue():
			return true
		}
	}
}

// awaitSocket returns once the service listens, or has had its time to.
func (s *service) awaitSocket() {
	for !s.activity.isListening() && !s.isOverdue() {
		if event, _ := s.await(nil, readyPoll); event != timeUp {
			return
		}
		s.activity.findListeners()
	}
}

func (s *service) isOverdue() bool {
	return time.Since(s.started).Seconds() >= settleShare*s.Timeout.Seconds()
}

// awaitCheck runs the line of --ready until it succeeds.
func (s *service) awaitCheck() (bool, error) {
	for {
		// The last check gets time to say what is wrong.
		ran, err := s.shell(s.Ready, max(s.Timeout-time.Since(s.started), briefAttempt))
		switch {
		case err != nil || ran.event == interrupted || s.exit != nil:
			return false, err
		case ran.hasSucceeded():
			return true, nil
		case ran.event == timeUp:
			s.result.Failure = "--ready still ran after " + roundDuration(time.Since(s.started))
		case ran.cannotRun() || time.Since(s.started) >= s.Timeout:
			s.result.Failure = fmt.Sprintf("--ready failed with exit status %d after %s", ran.status, roundDuration(time.Since(s.started)))
		default:
			if event, _ := s.await(nil, readyPoll); event != timeUp {
				return false, nil
			}
			continue
		}
		s.activity.findListeners()
		s.result.End, s.result.HasTimedOut = trial.Failed, !ran.cannotRun()
		return false, nil
	}
}
