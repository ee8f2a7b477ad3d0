package fix

import (
	"fmt"
	"time"

	"whymem/internal/analysis/trial"
)

const (
	// An attempt that fails within briefAttempt may only have come too early. Longer ones gave the service real work,
	// and are not repeated once they add up to maxWastedWork.
	briefAttempt, maxWastedWork = time.Second, 5 * time.Second
	// The pause between attempts doubles, so that a fast start is not kept waiting and a slow one is not flooded.
	firstRetry, longestRetry = 200 * time.Millisecond, 2 * time.Second
	// A service that listens and is idle has as a rule started, so a failing load is retried for only this share of the
	// timeout.
	retryShare = 0.25
	// A service that uses less than this share of a core during the load does no more than poll.
	idleCPU = 0.01
)

// applyLoad fills in the result. It returns an error only if no further trial can be run.
func (s *service) applyLoad() error {
	if isReady, err := s.awaitReady(); !isReady {
		return err
	}
	var wasted time.Duration
	giveUp := s.started.Add(s.Timeout)
	for pause := firstRetry; ; pause = min(2*pause, longestRetry) {
		ran, err := s.attempt()
		if s.Ready == "" && !s.isListener && ran.hasSucceeded() && s.result.WasServiceIdle {
			s.awaitSocket() // a load that ignores its errors passes on a service that is not up
		}
		if err != nil || s.result.End != trial.Failed || s.Ready != "" || ran.cannotRun() {
			return err
		}
		if s.wasListening && ran.took > briefAttempt {
			wasted += ran.took
		}
		if soon := time.Now().Add(time.Duration(retryShare * float64(s.Timeout))); s.wasListening && soon.Before(giveUp) {
			giveUp = soon
		}
		if wasted >= maxWastedWork || time.Now().After(giveUp) {
			s.result.HasTimedOut = wasted < maxWastedWork
			if s.result.Attempts > 1 {
				s.result.Failure += fmt.Sprintf(", %d times", s.result.Attempts)
			}
			return nil
		}
		if s.result.Attempts == 1 {
			s.line.remark(fmt.Sprintf("%s; trying again for up to %s", withLastLine(s.result.Failure, s.result.Log), roundDuration(time.Until(giveUp))))
		}
		if !s.awaitRetry(pause) {
			return nil
		}
	}
}

// attempt runs the load once.
func (s *service) attempt() (shellRun, error) {
	s.activity.findListeners()
	s.wasListening = s.activity.isListening()
	before := s.activity.read()
	ran, err := s.shell(s.Command, s.bound)
	s.activity.findListeners()
	r := &s.result
	r.Attempts++
	r.ReadySeconds, r.Seconds = roundSeconds(before.at.Sub(s.started)), roundSeconds(ran.took)
	r.WasServiceIdle = s.activity.read().isCalmSince(before, idleCPU)
	switch {
	case ran.hasSucceeded():
		r.End, r.Failure = trial.Finished, ""
	case ran.event == timeUp:
		r.End, r.Failure = trial.CutShort, ""
	case ran.event == commandEnded:
		r.End, r.Failure = trial.Failed, fmt.Sprintf("the load failed with exit status %d", ran.status)
	default:
		r.End, r.Failure = "", ""
	}
	s.loadEnded = before.at.Add(ran.took)
	if r.Attempts == 1 || r.End == trial.Finished || r.End == trial.CutShort {
		s.loadBegan = before.at
	}
	r.HasWastedWork = r.HasWastedWork || r.End == trial.Failed && s.wasListening
	return ran, err
}

// listenedTooLate is true if the load passed although it began before the service listened, and so may have missed it.
func (s *service) listenedTooLate() bool {
	return s.Ready == "" && !s.isListener && !s.wasListening && s.activity.isListening() && s.result.Attempts > 0 && s.result.End != trial.Failed
}

func withLastLine(text, log string) string {
	if tail := readLog(log).Tail; len(tail) > 0 {
		return text + " (" + tail[len(tail)-1] + ")"
	}
	return text
}
