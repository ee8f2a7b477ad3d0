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
			pid, isPID := session.ParsePID(arguments[0])
			switch {
			case !isPID:
				return fmt.Errorf("%q is no PID; pgrep -of NAME finds one", arguments[0])
			case command.Flags().Changed("for") && timeBound.orZero() == 0:
				return errors.New("--for must be more than 0")
			}
			path, err := session.Attach(pid, session.AttachOptions{Output: output, For: timeBound.orZero(), Metrics: metrics.Address, Say: say})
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
	command.Flags().StringVarP(&output, "output", "o", "", "write the recording to this new `file`, or into this folder")
	command.Flags().Var(&timeBound, "for", "end the recording after this long; the job runs on")
	metrics.declare(command.Flags())
	return command
}
