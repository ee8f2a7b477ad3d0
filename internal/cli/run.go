package cli

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"whymem/internal/analysis/check"
	"whymem/internal/analysis/report"
	"whymem/internal/app/jupyter"
	"whymem/internal/capture/launch"
	"whymem/internal/capture/remedy"
	"whymem/internal/fault"
	"whymem/internal/view/text"
)

// The exit codes of run's own. The last two are those of timeout.
const (
	exitStoppedAtLimit = 123
	exitOutOfTime      = 124
	exitRunFailed      = launch.ExitFailed
)

// defaultMaxPause is well under the timeouts of heartbeats and of collective operations.
const defaultMaxPause = 2 * time.Second

// jobOptions says how to run and record a job.
type jobOptions struct {
	output    string
	noProbe   bool
	maxPause  time.Duration
	remedies  []string
	limit     limitFlag
	signal    signalFlag
	grace     timeFlag
	timeBound timeFlag
	// interrupts makes --limit interrupt the job and let it live.
	interrupts bool
	// isJudged is set where the exit status is a judgement, and not the job's.
	isJudged bool
	// visits and onStart are for a notebook's kernel, and may be nil.
	visits  <-chan jupyter.Visit
	onStart func(*launch.Job)
	// Only run has flags for these.
	metrics     addressFlag
	messagePath string
	keep        int
}

func (o *jobOptions) declare(flags *pflag.FlagSet) {
	o.signal = signalFlag(syscall.SIGTERM)
	flags.SetInterspersed(false) // everything from the command's first word on is the job's
	flags.StringVarP(&o.output, "output", "o", "", "write the recording to this new `file`, or into this folder")
	flags.BoolVar(&o.noProbe, "no-probe", false, "load nothing into the job; gives no lines, and does not split the heap")
	flags.DurationVar(&o.maxPause, "max-pause", defaultMaxPause, "the longest that a heap census may pause the job; 0 takes none")
	flags.StringSliceVar(&o.remedies, "remedy", nil, "apply these `remedies` to every process of the job; see: whymem explain remedies")
	flags.Var(&o.limit, "limit", "relieve the job near this size, and stop it in time; auto takes the cgroup's, Slurm's or the RAM")
	flags.Var(&o.signal, "limit-signal", "what tells the job to checkpoint before the limit")
	flags.Var(&o.grace, "limit-grace", "the time that the job needs for that; by default up to 30s")
	flags.BoolVar(&o.interrupts, "limit-interrupt", false, "near the limit send what Ctrl-C does, and let the job live unless it goes on growing")
	flags.Var(&o.timeBound, "for", "end the job and all its processes after this long")
}

// check returns the remedies, if the flags agree with each other.
func (o *jobOptions) check(flags *pflag.FlagSet) (remedy.Set, error) {
	remedies, err := remedy.Parse(o.remedies)
	switch {
	case err != nil:
	case o.maxPause < 0:
		err = errors.New("--max-pause cannot be negative")
	case flags.Changed("for") && o.timeBound.orZero() == 0:
		err = errors.New("--for must be more than 0")
	case (flags.Changed("limit-signal") || flags.Changed("limit-grace")) && !o.limit.isSet():
		err = errors.New("--limit-signal and --limit-grace need --limit")
	case flags.Changed("keep") && o.keep < 1:
		err = errors.New("--keep counts this run's recording too, so it must be 1 or more")
	case o.keep > 0 && o.output != "" && !isFolder(o.output):
		err = fmt.Errorf("--keep needs -o to name a folder that exists, and %s is none", o.output)
	case o.interrupts && (!o.limit.isSet() || flags.Changed("limit-signal") || flags.Changed("limit-grace")):
		err = errors.New("--limit-interrupt needs --limit, and takes the place of --limit-signal and --limit-grace")
	case o.noProbe && remedies.NeedsProbe():
		err = errors.New("these remedies work from inside the job, and so not with --no-probe")
	}
	return remedies, err
}

func runCommand() *cobra.Command {
	var options jobOptions
	var quiet bool
	command := &cobra.Command{
		Use:   "run [flags] -- COMMAND...",
		Short: "Run a job, record its memory, and print the verdict",
		Long: `Run a job unchanged, record its memory, and print the verdict on stderr.

The job's exit status becomes whymem's. 123 means that --limit stopped the job,
124 that --for did, 125 that whymem could not start it, 126 that the command is
not executable, and 127 that it was not found.`,
		Example: `  whymem run -- python train.py --epochs 3
  whymem run --remedy gc,trim -- python serve.py
  whymem run --limit auto --limit-signal USR1 --limit-grace 2m -- python train.py
  whymem run -o /scratch/recordings/ --quiet -- ./serve.sh`,
		DisableFlagsInUseLine: true,
		RunE: func(command *cobra.Command, job []string) error {
			if len(job) == 0 {
				return errors.New("run needs a command, as in: whymem run -- python train.py")
			}
			remedies, err := options.check(command.Flags())
			if err != nil {
				return err
			}
			ran, err := runJob(job, options, remedies)
			var refused *launch.StartError
			switch {
			case errors.As(err, &refused):
				return exitError{refused.ExitCode, err}
			case err != nil:
				return exitError{exitRunFailed, err}
			}
			if ran.recording != "" && !quiet {
				printVerdict(ran.recording)
			}
			launch.Mirror(ran.status())
			return nil
		},
	}
	options.declare(command.Flags())
	options.metrics.declare(command.Flags())
	command.Flags().StringVar(&options.messagePath, "termination-log", podMessage, "keep the verdict current in this `file` of a pod; '' for none")
	command.Flags().IntVar(&options.keep, "keep", 0, "delete whymem's oldest recordings in the output folder, leaving `N`")
	command.Flags().BoolVarP(&quiet, "quiet", "q", false, "do not print the verdict")
	return command
}

// status is never success for a job that was stopped, however well it took that.
func (o outcome) status() launch.Exit {
	switch {
	case o.stop == nil:
		return o.exit
	case o.stop.Limit == nil:
		return launch.Exit{Code: exitOutOfTime}
	default:
		return launch.Exit{Code: exitStoppedAtLimit}
	}
}

func (o *jobOptions) statusAfterStall(ran outcome) launch.Exit {
	if o.isJudged {
		return launch.Exit{Code: int(check.CannotJudge)}
	}
	return ran.status()
}

func ownReport(path string) (string, *report.Report, error) {
	r, err := diagnoseLean(path)
	return path, r, err
}

func printVerdict(path string) {
	defer fault.Handle(func(cause error) { say("no verdict: %v; the recording is %s", cause, path) })
	read := ownReport
	if task := ownTask(); task.Size > 1 {
		read = func(path string) (string, *report.Report, error) { return reportAsRank(task, path) }
	}
	if shown, r, err := read(path); err != nil {
		say("no verdict: %v", err)
	} else if r != nil {
		fmt.Fprint(os.Stderr, "\n"+text.Verdict(r, shown, styleFor(os.Stderr)))
	}
}
