// Package guard keeps a job under its memory limit, and ends it when its time is up. Near a limit it first has the job
// relieved; if that is not enough it signals the job to checkpoint, and kills it before the enforcer would.
package guard

import (
	"math"
	"sync/atomic"
	"syscall"
	"time"

	"whymem/internal/fault"
	"whymem/internal/limit"
	"whymem/internal/record"
	"whymem/internal/sys/cgroup"
	"whymem/internal/sys/procfs"
)

const (
	// DefaultGrace is what Slurm and Kubernetes allow between TERM and KILL.
	DefaultGrace = 30 * time.Second
	// A trial that is out of time has nothing to save.
	timeGrace = 5 * time.Second
	// Even a grace that was asked for does not make a shorter rise than this a leak.
	shortestTrusted = 3 * time.Second

	// queuedCalls is what may pile up while the recorder is busy. Further ones are dropped, and asked again.
	queuedCalls = 64
)

// Recorder is what the guard needs of the collector. Its methods are called through Calls.
type Recorder interface {
	Relieve()
	BoundMapped(bytes int64)
	Note(record.Action)
	// MeasureShared brings the figures for shared memory up to date.
	MeasureShared()
}

// Options says what to guard against.
type Options struct {
	Limits []limit.Limit
	Cgroup *cgroup.Group // may be nil
	// SlurmJob and SlurmStep are the IDs of the job and the step whose processes share a Slurm limit.
	SlurmJob, SlurmStep string
	Signal              syscall.Signal
	// Grace is the time between the signal and the kill. Without one it is DefaultGrace, and a rise must have lasted
	// eight times as long to get the signal that early.
	Grace *time.Duration
	// Interrupts makes a limit interrupt the job, each time that it comes nearer, in place of Signal and Grace.
	Interrupts bool
	// For ends the job after that long, unless it is 0.
	For      time.Duration
	IsHelper func(pid int) bool
}

// Guard watches one job, on a goroutine of its own.
type Guard struct {
	Options
	// Calls must be run on the recorder's goroutine. The guard never waits for them.
	Calls chan func(Recorder)
	// Done is closed when the guard has finished, after Release or after it has ended the job.
	Done chan struct{}

	observed atomic.Pointer[Observations]
	headroom atomic.Int64
	released chan struct{}
	outcome  *record.Action
	fault    error

	started, relievedAt time.Time
	interruptedAt       time.Time
	grace               time.Duration
	family              *family
	gauges              []*gauge
	surveyor            *surveyor
	stop                *stop
	// imported is what the job grew by while it imported; anon and shmem are the figures that were last seen.
	imported, anon, shmem int64
}

// New prepares a guard. Call it before the job starts.
func New(options Options) *Guard {
	g := &Guard{
		Options: options, Calls: make(chan func(Recorder), queuedCalls), Done: make(chan struct{}), released: make(chan struct{}),
		grace: DefaultGrace, family: newFamily(procfs.New("/proc"), options.IsHelper), surveyor: newSurveyor(),
	}
	trusted := DefaultGrace.Seconds() / youngShare
	if options.Interrupts {
		options.Grace = new(time.Duration(0)) // there is nothing to save, so no rise is projected
	}
	if options.Grace != nil {
		g.grace = *options.Grace
		trusted = max(g.grace, shortestTrusted).Seconds()
	}
	forEach := policy{grace: g.grace.Seconds(), trusted: trusted, interrupts: options.Interrupts}
	g.gauges = gaugesFor(options.Limits, options.Cgroup, forEach)
	for _, gauge := range g.gauges {
		if gauge.Kind == limit.Slurm && gauge.isCounted() && options.SlurmJob != "" {
			g.family.stepTitle = "slurmstepd: [" + options.SlurmJob + "."
			if gauge.IsOfStep {
				g.family.stepTitle += options.SlurmStep + "]"
			}
		}
	}
	g.Learn(Observations{})
	g.headroom.Store(math.MaxInt64)
	g.family.refresh()
	return g
}

// FirstMappedBound is the bound on mapped files that the job must start with, or 0 where no limit counts them.
func (g *Guard) FirstMappedBound() int64 {
	for _, gauge := range g.gauges {
		if gauge.Counts.CountsFiles() {
			r, _ := gauge.read(g.family, procfs.Meminfo{}, Observations{})
			return g.mappedBound(r)
		}
	}
	return 0
}

// Start begins to watch. Call it once the job has started.
func (g *Guard) Start() {
	g.started, g.family.hasJob = time.Now(), true
	go func() {
		defer close(g.Done)
		defer g.family.close()
		defer fault.Handle(func(cause error) { g.fault = cause })
		g.run()
	}()
}

// Learn passes on what the recorder has seen.
func (g *Guard) Learn(seen Observations) { g.observed.Store(&seen) }

// Headroom is what was left of the nearest limit at the last reading.
func (g *Guard) Headroom() int64 { return g.headroom.Load() }

// Release says that the command has ended. A stop that has begun is still carried through, for the rest of the tree.
func (g *Guard) Release() { close(g.released) }

// Outcome is, after Done, the signal that stopped the job, or nil; or the fault that ended the guard.
func (g *Guard) Outcome() (*record.Action, error) { return g.outcome, g.fault }

func (g *Guard) run() {
	released := g.released
	for timer := time.NewTimer(0); ; {
		select {
		case <-released:
			released = nil
			if g.stop == nil {
				return
			}
		case result := <-g.surveyor.results:
			g.surveyor.take(g.family, result)
		case <-timer.C:
		}
		wait := g.watchLimits()
		if left := g.For - time.Since(g.started); g.For > 0 && g.stop == nil {
			wait = min(wait, left)
			if left <= 0 {
				g.beginStop(record.Action{}, syscall.SIGTERM, timeGrace)
			}
		}
		if g.stop != nil {
			if g.continueStop() {
				return
			}
			wait = min(wait, stoppingWait)
		}
		timer.Reset(wait)
	}
}

func (g *Guard) call(method func(Recorder)) (queued bool) {
	select {
	case g.Calls <- method:
		return true
	default:
		return false
	}
}

func (g *Guard) note(action record.Action) {
	g.call(func(recorder Recorder) { recorder.Note(action) })
}
