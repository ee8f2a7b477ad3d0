package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"whymem/internal/app/folder"
	"whymem/internal/capture/collect"
	"whymem/internal/record"
	"whymem/internal/scrub"
	"whymem/internal/sys/cgroup"
	"whymem/internal/units"
	"whymem/internal/view/text"
)

func attachCommand() *cobra.Command {
	var output string
	var timeBound timeFlag
	var metrics addressFlag
	command := &cobra.Command{
		Use:   "attach [flags] PID",
		Short: "Record a job that is already running, from outside",
		Long: `Record a running process and its descendants until they end, and print the verdict.

The job is only read, through /proc: nothing stops it, signals it or enters it.
Ctrl-C and --for end the recording, and the job runs on. From outside there are
no lines, and growth of the heap is not split; whymem run gives both.`,
		Example: `  whymem attach 4242
  whymem attach --for 10m -o train.wm "$(pgrep -of train.py)"`,
		DisableFlagsInUseLine: true,
		RunE: func(command *cobra.Command, arguments []string) error {
			if len(arguments) != 1 {
				return errors.New("attach takes one PID, and follows its descendants, as in: whymem attach 4242")
			}
			pid, isPID := parsePID(arguments[0])
			switch {
			case !isPID:
				return fmt.Errorf("%q is no PID; pgrep -of NAME finds one", arguments[0])
			case command.Flags().Changed("for") && timeBound.orZero() == 0:
				return errors.New("--for must be more than 0")
			}
			return failed(attach(pid, output, timeBound.orZero(), metrics))
		},
	}
	command.Flags().StringVarP(&output, "output", "o", "", "write the recording to this new `file`, or into this folder")
	command.Flags().Var(&timeBound, "for", "end the recording after this long; the job runs on")
	metrics.declare(command.Flags())
	return command
}

func attach(pid int, output string, timeBound time.Duration, metrics addressFlag) error {
	job, err := findTarget(pid)
	if err != nil {
		return err
	}
	if path := job.recording; path != "" {
		say("whymem run is recording this job already, with more detail; see: whymem report %s", scrub.ShellLine([]string{path}))
	}
	shown, err := openOutlets(metrics, "")
	if err != nil {
		return err
	}
	defer shown.close()
	interrupted, release := untilInterrupted()
	defer release()
	file, err := createRecording(output)
	if err != nil {
		return err
	}
	defer file.Close()
	folder.Hold(file)
	defer shown.follow(file.Name())()
	howLong, watching := "until it ends", interrupted
	if timeBound > 0 {
		var cancel context.CancelFunc
		watching, cancel = context.WithTimeout(interrupted, timeBound)
		defer cancel()
		howLong = "for " + units.Duration(timeBound.Seconds())
	}
	say("recording %s to %s %s; Ctrl-C ends only the recording", job, file.Name(), howLong)
	if job.IsHidden() {
		say("%s, so whymem sees only its counters; attach as that user or as root to see more", job.whyHidden())
	}
	if err := job.watch(watching, file, say); err != nil {
		return fmt.Errorf("the recording is incomplete, and the job is unaffected: %w", err)
	}
	release()
	report, err := diagnoseLean(file.Name())
	if err == nil {
		_, err = fmt.Print("\n" + text.Verdict(report, file.Name(), styleFor(os.Stdout)))
	}
	return err
}

// untilInterrupted is done when the user or the system asks us to end. Under nohup a hangup is no such request.
func untilInterrupted() (context.Context, context.CancelFunc) {
	signals := []os.Signal{syscall.SIGINT, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) {
		signals = append(signals, syscall.SIGHUP)
	}
	return signal.NotifyContext(context.Background(), signals...)
}

// watch records the target until it ends or the context does.
func (t *target) watch(ctx context.Context, out io.Writer, tell func(string, ...any)) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	group, _ := cgroup.Open("/", t.PID) // without one there is no limit to read
	options := collect.Options{Proc: t.proc, Cgroup: group, Out: record.NewWriter(out), GPUEnvironment: t.gpuEnvironment()}
	collector, err := collect.Attach(options, t.header(group), t.Process, t.stat)
	if err != nil {
		return err
	}
	hadTarget := true
	for wait := firstTick; !collector.IsOver(); {
		if count, hasTarget := collector.Remaining(); hadTarget && !hasTarget {
			hadTarget = false
			tell("process %d has ended; following the %s that it left", t.PID, units.Plural(count, "process", "processes"))
		}
		select {
		case <-ctx.Done():
			return collector.Leave()
		case <-time.After(wait):
		}
		if wait, err = collector.Tick(); err != nil {
			return err
		}
	}
	return collector.Leave()
}
