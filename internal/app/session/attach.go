package session

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"whymem/internal/app/folder"
	"whymem/internal/app/publish"
	"whymem/internal/capture/collect"
	"whymem/internal/capture/inject"
	"whymem/internal/capture/proctree"
	"whymem/internal/record"
	"whymem/internal/scrub"
	"whymem/internal/sys/cgroup"
	"whymem/internal/sys/clock"
	"whymem/internal/units"
)

// AttachOptions says how to record a job that is already running.
type AttachOptions struct {
	// Output, For and Say are as in Options, but For ends only the recording.
	Output  string
	For     time.Duration
	Say     func(format string, arguments ...any)
	Metrics publish.Address
	// Injects asks for the probe in each Python process. MaxPause is then as in Options.
	Injects  bool
	MaxPause time.Duration
}

// Attach records a process and its descendants, and returns the recording's path.
func Attach(pid int, options AttachOptions) (string, error) {
	job, err := FindTarget(pid)
	if err != nil {
		return "", err
	}
	if path := job.Recording; path != "" && options.Injects {
		return "", fmt.Errorf("whymem run has its probe in this job already; see: whymem report %s", scrub.ShellLine([]string{path}))
	} else if path != "" {
		options.Say("whymem run is recording this job already, with more detail; see: whymem report %s", scrub.ShellLine([]string{path}))
	}
	publisher, err := publish.Open(publish.Options{Metrics: options.Metrics}, options.Say)
	if err != nil {
		return "", err
	}
	defer publisher.Close()
	interrupted, release := UntilInterrupted()
	defer release()
	if options.Injects {
		if err := job.prepareInjection(options); err != nil {
			return "", err
		}
		defer job.injector.Close()
	}
	file, err := folder.CreateRecording(options.Output, ownTask(), options.Say)
	if err != nil {
		return "", err
	}
	defer file.Close()
	folder.Lock(file)
	defer publisher.Follow(file.Name())()
	howLong, watching := "until it ends", interrupted
	if options.For > 0 {
		var cancel context.CancelFunc
		watching, cancel = context.WithTimeout(interrupted, options.For)
		defer cancel()
		howLong = "for " + units.Duration(options.For.Seconds())
	}
	options.Say("recording %s to %s %s; Ctrl-C ends only the recording", job, file.Name(), howLong)
	if job.IsHidden() {
		options.Say("%s, so whymem sees only its counters; attach as that user or as root to see more", job.whyHidden())
	}
	if err := job.Watch(watching, file, options.Say); err != nil {
		return "", fmt.Errorf("the recording is incomplete, and the job is unaffected: %w", err)
	}
	return file.Name(), nil
}

// prepareInjection touches nothing of the job.
func (t *Target) prepareInjection(options AttachOptions) (err error) {
	tree := proctree.New(t.proc, time.Now())
	tree.IsAttached, tree.OnEnd = true, func(*proctree.Process, bool) {}
	tree.Add(t.proc.Process(t.PID), t.stat, nil)
	tree.Update()
	t.injector, err = inject.New(t.proc, tree.Ordered, options.Say)
	t.maxPause = options.MaxPause
	for _, p := range tree.Ordered {
		p.Close()
	}
	if err != nil {
		return fmt.Errorf("cannot enter %s: %w; %s", t, err, inject.Advice(err, t.PID))
	}
	return nil
}

// UntilInterrupted is done when the user or the system asks us to end. Under nohup a hangup is no such request.
func UntilInterrupted() (context.Context, context.CancelFunc) {
	signals := []os.Signal{syscall.SIGINT, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) {
		signals = append(signals, syscall.SIGHUP)
	}
	return signal.NotifyContext(context.Background(), signals...)
}

// Watch records the target until it ends or the context does.
func (t *Target) Watch(ctx context.Context, out io.Writer, say func(string, ...any)) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	group, _ := cgroup.Open("/", t.PID) // without one there is no limit to read
	options := collect.Options{
		Clock: clock.System(), Proc: t.proc, Cgroup: group, Out: record.NewWriter(out), GPUEnvironment: t.gpuEnvironment(),
	}
	if t.injector != nil {
		options.Tables, options.MaxPause = t.injector.Tables(), t.maxPause
	}
	collector, err := collect.Attach(options, t.header(group), t.Process, t.stat)
	if err != nil {
		return err
	}
	hadTarget := true
	due := time.Now().Add(firstTick)
	for !collector.IsOver() {
		if t.injector != nil {
			t.injector.Advance(collector.Tree())
		}
		if count, hasTarget := collector.Remaining(); hadTarget && !hasTarget {
			hadTarget = false
			say("process %d has ended; following the %s that it left", t.PID, units.Plural(count, "process", "processes"))
		}
		for collector.IsWatching() && time.Now().Before(due) && ctx.Err() == nil {
			time.Sleep(min(collector.Watch(), time.Until(due)))
		}
		select {
		case <-ctx.Done():
			return collector.Leave()
		case <-time.After(time.Until(due)):
		}
		wait, err := collector.Tick()
		if err != nil {
			return err
		}
		due = time.Now().Add(wait)
	}
	return collector.Leave()
}
