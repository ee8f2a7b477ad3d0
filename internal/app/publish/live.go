// Package publish keeps the verdict of a running job current, for Kubernetes' termination message and for Prometheus.
// It reads the recording as any other reader would, so it shares nothing with the collector and cannot hold it up.
package publish

import (
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"time"

	"golang.org/x/sys/unix"

	"whymem/internal/analysis/diagnose"
	"whymem/internal/analysis/report"
	"whymem/internal/app/load"
	"whymem/internal/fault"
	"whymem/internal/limit"
	"whymem/internal/record"
)

const (
	// The file is read as often as it is written: every second, and more often when the job may be killed soon.
	calmPoll, urgentPoll = time.Second, 100 * time.Millisecond
	// Diagnosis goes through the whole run, and is put off while it would take more than this share of a core.
	calmShare, urgentShare = 0.003, 0.05
	// A job may be killed soon if it takes this share of a limit, meets one within these seconds, or has just begun.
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
	// IsFresh is false if the outlet has been shown this Report before.
	IsFresh bool
	// IsUrgent is set if the job may be killed soon.
	IsUrgent bool
}

// Outlet is a place where the verdict is kept current. Show must not keep the recording, which goes on growing.
type Outlet interface {
	Show(State) error
	// Abandon says that no more is coming, though the job runs on.
	Abandon()
}

// Watch follows one recording.
type Watch struct {
	follower   *record.Follower
	outlets    []Outlet
	warn       func(string, ...any)
	stop, done chan struct{}

	state State
	// diagnosed is the count of lines that the report is of, made at that time and for that cost.
	diagnosed   int
	diagnosedAt time.Time
	cost        time.Duration
}

// Start follows a recording that this process is writing. A failure is told to warn, and ends only the watch.
func Start(path string, outlets []Outlet, warn func(string, ...any)) *Watch {
	w := &Watch{outlets: outlets, warn: warn, stop: make(chan struct{}), done: make(chan struct{})}
	go func() {
		defer close(w.done)
		if err := w.run(path); err != nil {
			warn("the verdict is no longer kept current, and the job is unaffected: %v", err)
			for _, outlet := range w.outlets {
				outlet.Abandon()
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
	// The verdict at the job's end reads the recording anew, and should not find this reading in its way.
	defer func() { w.follower, w.state = nil, State{}; debug.FreeOSMemory() }()
	w.follower = record.Follow(file)
	for wait, isLast := urgentPoll, false; !isLast && len(w.outlets) > 0; {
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
		if wait = calmPoll; w.state.IsUrgent || w.follower.Duration() < firstSeconds {
			wait = urgentPoll
		}
	}
	return nil
}

func (w *Watch) update() {
	r := w.follower.Recording
	w.state.Recording, w.state.IsUrgent = r, isUrgent(r, w.state.Report)
	share := calmShare
	if w.state.IsUrgent || r.Duration() < firstSeconds {
		share = urgentShare
	}
	lines := w.follower.Changes
	isAffordable := time.Since(w.diagnosedAt).Seconds()*share >= w.cost.Seconds()
	if w.state.IsFresh = w.state.Report == nil || r.IsComplete() || lines != w.diagnosed && isAffordable; !w.state.IsFresh {
		w.show()
		return
	}
	// The clock on the wall would also count the time for which the job had the core, or the pod was throttled.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	began := threadTime()
	rep := load.Report(r, diagnose.Liveness{Recorder: true, Job: true})
	w.state.Report = rep
	w.show()
	w.state.Report = rep.Bare()
	if threadTime()-began > largeDiagnosis && !r.IsComplete() {
		debug.FreeOSMemory()
	}
	w.diagnosed, w.diagnosedAt, w.cost = lines, time.Now(), threadTime()-began
}

func (w *Watch) show() {
	var working []Outlet
	for _, outlet := range w.outlets {
		if err := outlet.Show(w.state); err != nil {
			w.warn("%v; the job is unaffected", err)
		} else {
			working = append(working, outlet)
		}
	}
	w.outlets = working
}

func isUrgent(r *record.Recording, rep *report.Report) bool {
	if rep != nil && rep.Limit != nil && rep.Limit.SecondsLeft != nil && *rep.Limit.SecondsLeft < urgentSeconds {
		return true
	}
	nearest, used := fullestLimit(r)
	return nearest != nil && float64(used) >= urgentFill*float64(nearest.Bytes)
}

// fullestLimit goes by the last sample alone, which is there long before a diagnosis may be.
func fullestLimit(r *record.Recording) (fullest *limit.Limit, used int64) {
	if len(r.Samples) == 0 {
		return nil, 0
	}
	last := r.Samples[len(r.Samples)-1]
	var private, resident int64
	for _, usage := range last.Processes {
		private += usage.Anon - usage.Inherited + usage.Copied
		resident += usage.Anon + usage.File + usage.Shmem
	}
	for _, applied := range r.Header.Limits {
		counted := private
		switch {
		case !applied.CanKill():
			continue
		case applied.Counts == limit.SummedRSS:
			counted = resident
		case applied.Counts == limit.Charged:
			counted = max(counted, last.Charged)
		case applied.Counts == limit.Unreclaimable && (applied.Kind == limit.Cgroup || applied.Kind == limit.Slurm):
			counted = max(counted, last.Charged-last.Reclaimable)
		}
		if fullest == nil || float64(counted)/float64(applied.Bytes) > float64(used)/float64(fullest.Bytes) {
			fullest, used = &applied, counted
		}
	}
	return fullest, used
}

func threadTime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &now)
	return time.Duration(now.Nano())
}
