package cli

import (
	"errors"
	"fmt"
	"os"
	"time"

	"whymem/internal/app/top"

	"github.com/spf13/cobra"
)

const minInterval = 100 * time.Millisecond

func topCommand() *cobra.Command {
	var once bool
	var interval timeFlag
	command := &cobra.Command{
		Use:   "top [flags] [RECORDING | FOLDER | PID]",
		Short: "Show a job's memory and the verdict, live",
		Long: `Show a job's memory, its processes and the verdict so far, until it ends or you press q.

It follows a recording that is being written: by default, the newest here. The
recordings of many ranks in a folder give one verdict, as in report. Given the
PID of a job under whymem run, it follows that recording. Any other PID is
watched from outside, as by attach, and no file is written.

Without a terminal it prints one frame, or with --interval one after another.`,
		Example: `  whymem top
  whymem top 4242
  whymem top --interval 10m job.wm >> memory.log`,
		DisableFlagsInUseLine: true,
		RunE: func(command *cobra.Command, arguments []string) error {
			repeats := command.Flags().Changed("interval")
			switch {
			case len(arguments) > 1:
				return errors.New("top takes one recording or PID")
			case repeats && once:
				return errors.New("--once and --interval exclude each other")
			case repeats && interval.orZero() < minInterval:
				return fmt.Errorf("--interval must be %v or more", minInterval)
			}
			return failed(top.Show(append(arguments, ".")[0], top.Options{
				In: os.Stdin, Out: os.Stdout, Style: styleFor(os.Stdout), FullScreen: !once && isScreen(os.Stdout), Interval: interval.orZero(),
			}))
		},
	}
	command.Flags().Var(&interval, "interval", "the time between frames; on a terminal, 1s by default")
	command.Flags().BoolVar(&once, "once", false, "print one frame, even on a terminal")
	return command
}
