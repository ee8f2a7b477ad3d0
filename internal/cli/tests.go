package cli

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"whymem/internal/app/load"
	"whymem/internal/app/tests"
	"whymem/internal/capture/launch"
	"whymem/internal/fault"
	"whymem/internal/view/text"
)

type testsOptions struct {
	jobFlags
	asJSON, full bool
}

// testsCommand is also what `pytest --whymem` starts itself again under.
func testsCommand() *cobra.Command {
	var options testsOptions
	runFlags := pflag.NewFlagSet("job", pflag.ContinueOnError)
	options.declare(runFlags)
	command := &cobra.Command{
		Use:   "tests [flags] (RECORDING | -- COMMAND...)",
		Short: "Show which of pytest's tests left memory behind, and which peaked highest",
		Long: `Show which tests left memory behind, and which peaked highest, from a recording
of pytest --whymem. Or run any command that runs pytest, with whymem's plugin
installed: its exit status then becomes whymem's.`,
		Example: `  whymem tests --full tests.wm
  whymem tests --json tests.wm | jq '.findings[0].tests'
  whymem tests --limit 4G -- python run_tests.py`,
		DisableFlagsInUseLine: true,
		RunE: func(command *cobra.Command, arguments []string) error {
			var forJob string
			runFlags.VisitAll(func(flag *pflag.Flag) {
				if flag.Changed {
					forJob = flag.Name
				}
			})
			switch dash := command.ArgsLenAtDash(); {
			case dash == 0 && len(arguments) > 0 && (options.asJSON || options.full):
				return errors.New("--json and --full are for a recording; run the tests with -o first")
			case dash == 0 && len(arguments) > 0:
				return options.run(arguments, command.Flags())
			case dash >= 0 || len(arguments) != 1:
				return errors.New("tests takes one recording, or -- and a command, as in: whymem tests -- pytest")
			case forJob != "":
				return fmt.Errorf("--%s is for a command to run, and %s is a recording", forJob, arguments[0])
			}
			return failed(options.show(arguments[0]))
		},
	}
	flags := command.Flags()
	flags.BoolVar(&options.asJSON, "json", false, "print the whole report as JSON")
	flags.BoolVar(&options.full, "full", false, "print every finding, test, site and holder")
	flags.AddFlagSet(runFlags)
	return command
}

func (o *testsOptions) show(given string) error {
	path, err := load.Newest(given)
	if err != nil {
		return err
	}
	suite, err := load.Suite(path)
	switch {
	case err != nil:
		return err
	case suite.Processes == 0:
		return fmt.Errorf("%s has no tests, or is cut off before them; record some with: pytest --whymem", path)
	case o.asJSON:
		return writeJSON(os.Stdout, suite)
	}
	_, err = fmt.Print(text.Suite(suite, path, o.full, styleFor(os.Stdout)))
	return err
}

func (o *testsOptions) run(job []string, flags *pflag.FlagSet) error {
	options, err := o.options(job, flags)
	if err != nil {
		return err
	}
	ran, err := tests.Run(job, options)
	if err != nil {
		return notStarted(err)
	}
	if ran.Recording != "" && !ran.WasReported {
		printSuite(ran.Recording)
	}
	launch.Mirror(ran.Status())
	return nil
}

// printSuite is for a pytest that could not show the report itself, as when it was killed.
func printSuite(path string) {
	defer fault.Handle(func(cause error) { say("no report: %v; the recording is %s", cause, path) })
	if suite, err := load.Suite(path); err != nil {
		say("no report: %v", err)
	} else if suite.Processes > 0 {
		fmt.Fprint(os.Stderr, "\n"+text.Suite(suite, path, false, styleFor(os.Stderr)))
	}
}
