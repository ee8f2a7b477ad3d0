package cli

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"whymem/internal/analysis/check"
	"whymem/internal/app/load"
	"whymem/internal/app/session"
	"whymem/internal/capture/launch"
	"whymem/internal/view/text"
)

type checkOptions struct {
	jobFlags
	maxPeak, maxGrowth sizeFlag
	baseline           string
	tolerance          toleranceFlag
}

func checkCommand() *cobra.Command {
	options := checkOptions{tolerance: toleranceFlag(check.DefaultTolerance)}
	runFlags := pflag.NewFlagSet("job", pflag.ContinueOnError)
	options.declare(runFlags)
	command := &cobra.Command{
		Use:   "check [flags] (RECORDING | -- COMMAND...)",
		Short: "Fail if a job's memory grows or breaks its budget, for CI",
		Long: `Hold a job, or a recording of one, to memory budgets. With no budget, any finding
fails that can kill the job.

It exits with 0 if the job passes, 1 if it fails, and 2 if that cannot be judged.`,
		Example: `  whymem check -- python smoke_train.py
  whymem check --max-peak 2G --max-growth 50M -- python serve.py --requests 500
  whymem check --baseline main.wm branch.wm`,
		DisableFlagsInUseLine: true,
		RunE: func(command *cobra.Command, arguments []string) error {
			var forJob []string
			runFlags.VisitAll(func(flag *pflag.Flag) {
				if flag.Changed {
					forJob = append(forJob, flag.Name)
				}
			})
			switch dash := command.ArgsLenAtDash(); {
			case command.Flags().Changed("tolerance") && options.baseline == "":
				return errors.New("--tolerance needs --baseline")
			case dash == 0 && len(arguments) > 0:
				return options.checkJob(arguments, command.Flags())
			case dash >= 0 || len(arguments) != 1:
				return errors.New("check takes one recording, or -- and a command, as in: whymem check -- python train.py")
			case len(forJob) > 0:
				return fmt.Errorf("--%s is for a command to run, and %s is a recording", forJob[0], arguments[0])
			}
			budget, err := options.budget()
			if err != nil {
				return err
			}
			return judge(arguments[0], budget, os.Stdout)
		},
	}
	flags := command.Flags()
	flags.SortFlags, runFlags.SortFlags = false, false
	flags.Var(&options.maxPeak, "max-peak", "the most that the job may use, with each page counted once")
	flags.Var(&options.maxGrowth, "max-growth", "the most that it may grow by after start-up")
	flags.StringVar(&options.baseline, "baseline", "", "a `recording` of the same work, whose peak and growth it may not exceed")
	flags.Var(&options.tolerance, "tolerance", "how far above the baseline is still fine: a share such as 5%, or a size")
	flags.AddFlagSet(runFlags)
	return command
}

// unjudged gives check's own errors the exit code 2, so that they cannot be taken for a broken budget.
func unjudged(err error) error { return exitError{int(check.CannotJudge), err} }

func (o *checkOptions) budget() (budget check.Budget, err error) {
	budget = check.Budget{MaxPeak: o.maxPeak.bytes, MaxGrowth: o.maxGrowth.bytes, Tolerance: check.Tolerance(o.tolerance)}
	if o.baseline != "" {
		_, budget.Baseline, err = load.Paths(o.baseline)
		if err != nil {
			return budget, unjudged(fmt.Errorf("the baseline: %w", err))
		}
	}
	return budget, nil
}

func (o *checkOptions) checkJob(job []string, flags *pflag.FlagSet) error {
	options, err := o.options(job, flags)
	if err != nil {
		return err
	}
	// Before the job, so that a wrong name does not cost an hour's run.
	budget, err := o.budget()
	if err != nil {
		return err
	}
	options.StallCode = int(check.CannotJudge)
	ran, err := session.Run(job, options)
	switch {
	case err != nil:
		return unjudged(err)
	case ran.Stop == nil && ran.Exit.Signal == syscall.SIGINT:
		launch.Mirror(ran.Exit)
	case ran.Recording == "":
		return unjudged(errors.New("cannot judge a job that was not recorded"))
	}
	fmt.Fprintln(os.Stderr)
	return judge(ran.Recording, budget, os.Stderr)
}

func judge(recording string, budget check.Budget, out *os.File) error {
	path, report, err := load.Paths(recording)
	if err != nil {
		return unjudged(err)
	}
	judgement := check.Judge(report, budget)
	fmt.Fprint(out, text.Judgement(judgement, report, path, styleFor(out)))
	if judgement.Result == check.Passes {
		return nil
	}
	return exitError{code: int(judgement.Result)}
}
