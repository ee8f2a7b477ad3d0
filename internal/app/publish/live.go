// Package publish keeps the verdict of a running job current, for Kubernetes' termination message and for Prometheus.
// It reads the recording as any other reader would, so it shares nothing with the collector and cannot hold it up.
package publish

import (
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"time"

	"whymem/internal/analysis/diagnose"
	"whymem/internal/analysis/report"
	"whymem/internal/app/load"
	"whymem/internal/fault"
	"whymem/internal/record"
	"whymem/internal/sys/clock"
)

const (
	// The file is read as often as it is written: every second, and more often when the job may be killed soon.
	normalPoll, urgentPoll = time.Second, 100 * time.Millisecond
	// Diagnosis goes through the whole run, and is put off while it would take more than this share of a core.
	normalShare, urgentShare = 0.003, 0.05
	// A job may be killed soon if it takes this share of a limit, reaches one within these seconds, or has just begun.
	urgentFill, urgentSeconds, firstSeconds = 0.7, 20, 5
	// A diagnosis that took this long has left megabytes of garbage, which count against the job's limit.
	largeDiagnosis = 20 * time.Millisecond
	// lastWait bounds what the last verdict adds to the job's end.
	lastWait = 2 * time.Second
)

// State is what is known of the job at a moment.
type State struct {
	*record.Recording
	Report *report.Report
	// IsFresh is false if the sink has been shown this Report before.
	IsFresh bool
	// IsUrgent is set if the job may be killed soon.
	IsUrgent bool
}

// Sink is a place where the verdict is kept current. Show must not keep the recording, which goes on growing.
type Sink interface {
	Show(State) error
	// Abandon says that Show will not be called again, though the job runs on.
	Abandon()
}

// Watch follows one recording.
type Watch struct {
	follower   *record.Follower
	sinks      []Sink
	warn       func(string, ...any)
	stop, done chan struct{}

	state State
	// diagnosed is how many lines the report covers. It was made at diagnosedAt, and took cost in CPU time.
	diagnosed   int
	diagnosedAt time.Time
	cost        time.Duration
}

// Start follows a recording that this process is writing. A failure is passed to warn, and ends only the watch.
func Start(path string, sinks []Sink, warn func(string, ...any)) *Watch {
	w := &Watch{sinks: sinks, warn: warn, stop: make(chan struct{}), done: make(chan struct{})}
	go func() {
		defer close(w.done)
		if err := w.run(path); err != nil {
			warn("the verdict is no longer kept current, and the job is unaffected: %v", err)
			for _, sink := range w.sinks {
				sink.Abandon()
			}
		}
	}()
	return w
}

// Close shows the verdict once more, unless that takes long.
func (w *Watch) Close() {
	close(w.stop)
	select {
	case <-w.done:
	case <-time.After(lastWait):
	}
}

func (w *Watch) run(path string) (err error) {
	defer fault.Handle(func(cause error) { err = cause })
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	defer load.CollectOften()()
	// The verdict at the job's end reads the recording again, so this copy is freed first.
	defer func() { w.follower, w.state = nil, State{}; debug.FreeOSMemory() }()
	w.follower = record.Follow(file)
	for wait, isLast := urgentPoll, false; !isLast && len(w.sinks) > 0; {
		select {
		case <-w.stop:
			isLast = true
		case <-time.After(wait):
		}
		if err := w.follower.CatchUp(); err != nil {
			return fmt.Errorf("%s %w", path, err)
		}
		if !w.follower.HasBegun() {
			continue
		}
		w.update()
		wait = normalPoll
		if w.state.IsUrgent || w.follower.Duration() < firstSeconds {
			wait = urgentPoll
		}
	}
	return nil
}

func (w *Watch) update() {
	r := w.follower.Recording
	w.state.Recording, w.state.IsUrgent = r, isUrgent(r, w.state.Report)
	share := normalShare
	if w.state.IsUrgent || r.Duration() < firstSeconds {
		share = urgentShare
	}
	lines := w.follower.Changes
	isAffordable := time.Since(w.diagnosedAt).Seconds()*share >= w.cost.Seconds()
	w.state.IsFresh = w.state.Report == nil || r.IsComplete() || lines != w.diagnosed && isAffordable
	if !w.state.IsFresh {
		w.show()
		return
	}
	// Wall time would also count the time for which the job had the core, or the pod was throttled.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	began := clock.ThreadCPU()
	rep := load.Report(r, diagnose.Liveness{Recorder: true, Job: true})
	w.state.Report = rep
	w.show()
	w.state.Report = rep.Bare()
	if clock.ThreadCPU()-began > largeDiagnosis && !r.IsComplete() {
		debug.FreeOSMemory()
	}
	w.diagnosed, w.diagnosedAt, w.cost = lines, time.Now(), clock.ThreadCPU()-began
}

func (w *Watch) show() {
	var working []Sink
	for _, sink := range w.sinks {
		if err := sink.Show(w.state); err != nil {
			w.warn("%v; the job is unaffected", err)
		} else {
			working = append(working, sink)
		}
	}
	w.sinks = working
}
