package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"whymem/internal/analysis/trial"
	"whymem/internal/app/fix"
	"whymem/internal/capture/launch"
	"whymem/internal/capture/remedy"
	"whymem/internal/view/text"
)

// defaultRuns is the smallest count at which two groups of runs of the same job seldom differ by chance.
const defaultRuns = 3

// defaultReadyTimeout is enough to import torch and read a model, and short enough to wait out a mistake.
const defaultReadyTimeout = time.Minute

type fixOptions struct {
	asJSON       bool
	runs         int
	duration     timeFlag
	limit        typedLimit
	output       string
	variants     []string
	load, ready  string
	readyTimeout timeFlag
}

// typedLimit keeps the limit as it was typed, to pass it on.
type typedLimit struct {
	limitFlag
	typed string
}

func (f *typedLimit) Set(text string) error {
	f.typed = text
	return f.limitFlag.Set(text)
}

func fixCommand() *cobra.Command {
	options := fixOptions{readyTimeout: timeFlag{new(defaultReadyTimeout)}}
	command := &cobra.Command{
		Use:   "fix [flags] -- COMMAND...",
		Short: "Try the remedies that fit a job, and report which work",
		Long: `Run a job several times: as it is, with each remedy that fits its diagnosis, and as each of
your own variants. Print a table of the results, and the line to paste.

The job must be safe to repeat. Its output goes to a log for each run.

With --load the command is a service. Each run starts it, waits until it is ready, runs the load
against it, and stops it. The service's memory and the load's time are compared.

The exit status is 0 when there is an answer, even that nothing works, and 1 when the
untreated job fails. 126 means that the command is not executable, and 127 that it was not found.`,
		Example: `  whymem fix -- python serve.py
  whymem fix --for 5m --limit auto -- python train.py
  whymem fix --load 'python client.py --requests 5000' -- uvicorn app:app
  whymem fix --variant 'one-trainer=python serve.py --reuse' -- python serve.py`,
		DisableFlagsInUseLine: true,
		RunE: func(command *cobra.Command, job []string) error {
			if err := options.checkLoad(command.Flags()); err != nil {
				return err
			}
			plan, err := options.plan(job)
			if err != nil {
				return err
			}
			var refused *launch.StartError
			if errors.As(launch.Check(job), &refused) {
				return exitError{refused.ExitCode, refused}
			}
			return failed(runFix(job, plan, options))
		},
	}
	flags := command.Flags()
	flags.SetInterspersed(false)
	flags.BoolVar(&options.asJSON, "json", false, "print the result as JSON")
	flags.IntVar(&options.runs, "runs", defaultRuns, "how often to run the untreated job and the best, to show the spread")
	flags.Var(&options.duration, "for", "end each run, or its load, after this `time`, such as 90s or 10m")
	flags.StringVar(&options.load, "load", "", "take the job for a service, and run this shell `line` against it in each run")
	flags.StringVar(&options.ready, "ready", "", "begin the load once this shell `line` succeeds; by default, once the service listens and is idle")
	flags.Var(&options.readyTimeout, "ready-timeout", "the `time` that the service has to get ready")
	flags.Var(&options.limit, "limit", "stop each run before it takes this `size`, or auto; as in whymem run")
	flags.StringArrayVar(&options.variants, "variant", nil, "also try a shell line of your own, as `NAME=COMMAND`; may be repeated")
	flags.StringVarP(&options.output, "output", "o", "", "keep the recordings and logs in a new folder inside this `folder`")
	return command
}

func (o fixOptions) checkLoad(flags *pflag.FlagSet) error {
	switch {
	case flags.Changed("load") && strings.TrimSpace(o.load) == "":
		return errors.New("--load takes a shell line, as in: --load 'python client.py --requests 5000'")
	case o.load == "" && (flags.Changed("ready") || flags.Changed("ready-timeout")):
		return errors.New("--ready and --ready-timeout need --load")
	case o.readyTimeout.orZero() == 0:
		return errors.New("--ready-timeout must be a time above zero, such as 90s or 10m")
	default:
		return nil
	}
}

// plan checks the command line, so that a mistake shows before the first run and not after it.
func (o fixOptions) plan(job []string) (trial.Plan, error) {
	plan := trial.Plan{Runs: o.runs, CanApply: func(ids []string) bool { return fix.CheckRemedies(ids) == nil }}
	switch {
	case len(job) == 0:
		return plan, errors.New("fix needs a command, as in: whymem fix -- python train.py")
	case o.runs < 1:
		return plan, errors.New("--runs must be 1 or more")
	case o.duration.value != nil && o.duration.orZero() == 0:
		return plan, errors.New("--for must be a time above zero, such as 90s or 10m")
	}
	for _, given := range o.variants {
		name, shell, _ := strings.Cut(given, "=")
		name = strings.TrimSpace(name)
		_, isRemedy := remedy.Lookup(name)
		switch {
		case name == "" || strings.TrimSpace(shell) == "":
			return plan, errors.New("--variant takes a name and a command, as in: --variant 'reuse=python serve.py --reuse'")
		case isRemedy || name == trial.UntreatedName || slices.ContainsFunc(plan.Variants, func(t trial.Treatment) bool { return t.Variant == name }):
			return plan, fmt.Errorf("the name %q is taken; give that variant another", name)
		}
		plan.Variants = append(plan.Variants, trial.Treatment{Variant: name, Shell: shell})
	}
	return plan, nil
}

func runFix(job []string, plan trial.Plan, options fixOptions) (err error) {
	result, stopped := fix.Run(job, fix.Options{
		Plan: plan, For: options.duration.orZero(), Limit: options.limit.typed, Output: options.output,
		Load: fix.Load{Command: options.load, Ready: options.ready, Timeout: options.readyTimeout.orZero()},
		Say:  say, Stderr: os.Stderr, IsTerminal: isScreen(os.Stderr),
	})
	// What was measured is printed even if the trials could not go on.
	switch {
	case result == nil:
		return stopped
	case options.asJSON:
		err = writeJSON(os.Stdout, result.Result)
	default:
		fmt.Fprintln(os.Stderr)
		_, err = fmt.Print(text.Trials(result.Result, styleFor(os.Stdout)))
	}
	switch {
	case result.Interrupt != 0:
		launch.Mirror(launch.Exit{Signal: result.Interrupt})
	case result.Answer == trial.JobFailed:
		run, _ := result.Trials[0].Failure()
		return untreatedFailure(run)
	}
	return errors.Join(stopped, err)
}

// untreatedFailure has the last line of a service's or a load's output, since with --json nothing else shows it.
func untreatedFailure(run trial.Run) error {
	if run.Load == nil {
		return fmt.Errorf("the untreated job failed (%s); its output is in %s", run.Failure, run.Log)
	}
	log, tail := run.Load.Log, run.Load.Tail
	if run.Load.HasServiceEnded {
		log, tail = run.Log, run.Tail
	}
	if len(tail) == 0 {
		return fmt.Errorf("%s; it printed nothing", run.Failure)
	}
	return fmt.Errorf("%s; %s ends with: %s", run.Failure, log, tail[len(tail)-1])
}
