package cli

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"whymem/internal/app/load"
	"whymem/internal/app/session"
	"whymem/internal/view/text"
)

func attachCommand() *cobra.Command {
	options := session.AttachOptions{Say: say}
	var timeBound timeFlag
	var metrics addressFlag
	command := &cobra.Command{
		Use:   "attach [flags] PID",
		Short: "Record a job that is already running",
		Long: `Record a running process and its descendants until they end, and print the verdict.

Without --inject the job is only read, through /proc, and there are no lines.
With it, the probe is loaded into each Python process, and gives lines, holders
and causes for what grows from then on.
Ctrl-C and --for end the recording, and the job runs on.`,
		Example: `  whymem attach 4242
  whymem attach --inject --for 10m -o train.wm "$(pgrep -of train.py)"`,
		DisableFlagsInUseLine: true,
		RunE: func(command *cobra.Command, arguments []string) error {
			if len(arguments) != 1 {
				return errors.New("attach takes one PID, and follows its descendants, as in: whymem attach 4242")
			}
			pid, isPID := session.ParsePID(arguments[0])
			switch {
			case !isPID:
				return fmt.Errorf("%q is no PID; pgrep -of NAME finds one", arguments[0])
			case command.Flags().Changed("for") && timeBound.orZero() == 0:
				return errors.New("--for must be more than 0")
			case options.MaxPause < 0:
				return errors.New("--max-pause cannot be negative")
			case command.Flags().Changed("max-pause") && !options.Injects:
				return errors.New("--max-pause needs --inject; without that nothing pauses the job")
			}
			options.For, options.Metrics = timeBound.orZero(), metrics.Address
			path, err := session.Attach(pid, options)
			if err != nil {
				return failed(err)
			}
			report, err := load.FileLean(path)
			if err == nil {
				_, err = fmt.Print("\n" + text.Verdict(report, path, styleFor(os.Stdout)))
			}
			return failed(err)
		},
	}
	command.Flags().StringVarP(&options.Output, "output", "o", "", "write the recording to this new `file`, or into this folder")
	command.Flags().Var(&timeBound, "for", "end the recording after this long; the job runs on")
	command.Flags().BoolVar(&options.Injects, "inject", false, "load the probe into the job, for lines and holders")
	command.Flags().DurationVar(&options.MaxPause, "max-pause", session.DefaultMaxPause, "the longest that a heap census may pause the job; 0 takes none")
	metrics.declare(command.Flags())
	return command
}
