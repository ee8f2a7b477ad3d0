package cli

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"whymem/internal/cgroup"
	"whymem/internal/collect"
	"whymem/internal/launch"
	"whymem/internal/limit"
	"whymem/internal/procfs"
	"whymem/internal/record"
	"whymem/internal/scrub"
	"whymem/internal/table"
	"whymem/internal/view/text"
	"whymem/probe"
)

const (
	exitRunFailed = launch.ExitFailed
	// firstTick comes soon, so that even a brief command is measured once.
	firstTick = 20 * time.Millisecond
)

type runOptions struct {
	output         string
	quiet, noProbe bool
	maxPause       time.Duration
}

func runCommand() *cobra.Command {
	var options runOptions
	command := &cobra.Command{
		Use:   "run [flags] -- COMMAND...",
		Short: "Run a job, record its memory, and print the verdict",
		Long: `Run a job unchanged, record its memory, and print the verdict on stderr.

The job's exit status becomes whymem's. 125 means that whymem could not start it,
126 that the command is not executable, and 127 that it was not found.`,
		Example: `  whymem run -- python train.py --epochs 3
  whymem run -o /scratch/recordings/ --quiet -- ./serve.sh`,
		DisableFlagsInUseLine: true,
		RunE: func(_ *cobra.Command, job []string) error {
			if len(job) == 0 {
				return errors.New("run needs a command, as in: whymem run -- python train.py")
			}
			if options.maxPause < 0 {
				return errors.New("--max-pause cannot be negative")
			}
			exit, err := run(job, options)
			var refused *launch.StartError
			switch {
			case errors.As(err, &refused):
				return exitError{refused.ExitCode, err}
			case err != nil:
				return exitError{exitRunFailed, err}
			}
			launch.Mirror(exit)
			return nil
		},
	}
	flags := command.Flags()
	flags.SetInterspersed(false) // everything from the command's first word on is the job's
	flags.StringVarP(&options.output, "output", "o", "", "write the recording to this new `file`, or into this folder")
	flags.BoolVarP(&options.quiet, "quiet", "q", false, "do not print the verdict")
	flags.BoolVar(&options.noProbe, "no-probe", false, "load nothing into the job; gives no lines, and does not split the heap")
	flags.DurationVar(&options.maxPause, "max-pause", 2*time.Second, "the longest that a heap census may pause the job; 0 takes none")
	return command
}

func run(command []string, options runOptions) (launch.Exit, error) {
	if err := launch.Check(command); err != nil {
		return launch.Exit{}, err
	}
	proc := procfs.New("/proc")
	if err := proc.CheckOwn(); err != nil {
		say("the job runs unrecorded: %v", err)
		return runUnrecorded(command)
	}
	file, err := createRecording(options.output)
	if err != nil {
		return launch.Exit{}, err
	}
	defer file.Close()

	runtime.LockOSThread()
	group, _ := cgroup.Open("/", os.Getpid()) // without one there is no limit to read
	header := newHeader(command, group)
	environment, tables, err := prepareProbe(options.noProbe)
	if err != nil {
		if header.NoProbe = err.Error(); !options.noProbe {
			say("running without the probe: %v", err)
		}
	}
	collector := collect.New(collect.Options{
		Proc: proc, Cgroup: group, Tables: tables, Out: record.NewWriter(file),
		IsHelper: launch.IsHelper, MaxPause: options.maxPause,
	})
	job, err := launch.Start(command, environment)
	if err != nil {
		_ = os.Remove(file.Name()) // still empty, and ours
		return launch.Exit{}, err
	}
	exit, ended, err := watch(job, collector, header)
	if tables != nil {
		tables.Close()
	}
	if err != nil {
		say("the recording is incomplete, and the job is unaffected: %v", err)
	}
	if !ended {
		exit = awaitExit(job)
	}
	job.Close()
	if err == nil && !options.quiet {
		printVerdict(file.Name())
	}
	return exit, nil
}

func runUnrecorded(command []string) (launch.Exit, error) {
	job, err := launch.Start(command, nil)
	if err != nil {
		return launch.Exit{}, err
	}
	defer job.Close()
	return awaitExit(job), nil
}

// awaitExit passes over the exits of orphans.
func awaitExit(job *launch.Job) launch.Exit {
	for {
		if exit := <-job.Exits(); exit.PID == job.PID {
			return exit
		}
	}
}

func newHeader(command []string, group *cgroup.Group) record.Header {
	header := record.Header{
		Whymem: version(), Command: scrub.Command(command), Environment: scrub.Environment(os.Environ()),
		Limits: limit.Discover("/", os.Getenv, group), Kernel: kernelRelease(),
	}
	header.Folder, _ = os.Getwd()
	header.Host, _ = os.Hostname()
	return header
}

func kernelRelease() string {
	var system unix.Utsname
	_ = unix.Uname(&system)
	return unix.ByteSliceToString(system.Release[:])
}

// prepareProbe returns the job's environment. An error says why that is without the probe.
func prepareProbe(noProbe bool) ([]string, *table.Listener, error) {
	if noProbe {
		return os.Environ(), nil, errors.New("--no-probe was given")
	}
	path, err := probe.Install()
	if err != nil {
		return os.Environ(), nil, err
	}
	tables, err := table.Listen()
	if err != nil {
		return os.Environ(), nil, err
	}
	return probe.Environment(os.Environ(), path, tables.Name), tables, nil
}

// watch records until the job ends or recording fails. A fault of ours must not end a week's job, which as PID 1 of
// a container our own end would, so even a panic is only an error.
func watch(job *launch.Job, collector *collect.Collector, header record.Header) (exit launch.Exit, ended bool, err error) {
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("a fault in whymem, which we would like to hear of: %v", fault)
		}
	}()
	err = collector.Begin(header, job.PID)
	for timer := time.NewTimer(firstTick); err == nil; {
		select {
		case exit = <-job.Exits():
			if ended = exit.PID == job.PID; ended {
				return exit, true, collector.End(exit.Code, int(exit.Signal))
			}
		case <-timer.C:
			var wait time.Duration
			wait, err = collector.Tick()
			timer.Reset(wait)
		}
	}
	return exit, false, err
}

func printVerdict(path string) {
	defer func() {
		if fault := recover(); fault != nil {
			say("no verdict, by a fault in whymem: %v; the recording is %s", fault, path)
		}
	}()
	report, err := diagnoseFile(path)
	if err != nil {
		say("no verdict: %v", err)
		return
	}
	fmt.Fprint(os.Stderr, "\n"+text.Verdict(report, path, styleFor(os.Stderr)))
}
