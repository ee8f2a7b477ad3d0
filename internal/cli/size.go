package cli

import (
	"errors"
	"fmt"
	"os"
	"strconv"

	"github.com/spf13/cobra"

	"whymem/internal/analysis/sizing"
	"whymem/internal/app/load"
	"whymem/internal/view/text"
)

func sizeCommand() *cobra.Command {
	var asJSON bool
	var question sizing.Question
	var within sizeFlag
	command := &cobra.Command{
		Use:   "size [flags] RECORDING|FOLDER...",
		Short: "Say how much memory to request, and how many workers a limit affords",
		Long: `Say how much memory to request from Slurm or Kubernetes, and how many workers a limit affords.
Runs with two different counts of workers give the narrowest range. Ranks that share a node are summed.`,
		Example: `  whymem size job.wm
  whymem size --workers 16 --hours 12 two.wm four.wm
  whymem size --limit 32G --enforcer kubernetes two.wm four.wm`,
		DisableFlagsInUseLine: true,
		RunE: func(_ *cobra.Command, paths []string) error {
			if len(paths) == 0 {
				return errors.New("size needs a recording, or a folder of them")
			}
			if within.bytes != nil {
				question.LimitBytes = *within.bytes
				if question.LimitBytes == 0 {
					return errors.New("no job fits in a --limit of 0")
				}
			}
			runs, err := load.SizingRuns(paths, say)
			if err != nil {
				return failed(err)
			}
			answer := sizing.Size(runs, question)
			if asJSON {
				return failed(writeJSON(os.Stdout, answer))
			}
			_, err = fmt.Print(text.Sizing(answer, styleFor(os.Stdout)))
			return failed(err)
		},
	}
	flags := command.Flags()
	flags.BoolVar(&asJSON, "json", false, "print the answer as JSON")
	flags.Func("workers", "size for `N` workers in each rank (default: the most recorded)", func(typed string) (err error) {
		question.Workers, err = parseWorkers(typed)
		return err
	})
	flags.Func("hours", "size for a run of `H` hours (default: the longest recorded)", func(typed string) (err error) {
		question.Hours, err = parseHours(typed)
		return err
	})
	flags.Func("enforcer", "count as `NAME` does: slurm, kubernetes, cgroup, rss, pss, anonymous or real (default: as recorded)",
		func(typed string) (err error) {
			question.Enforcer, err = sizing.ParseEnforcer(typed)
			return err
		})
	flags.Var(&within, "limit", "say how many workers fit in `SIZE` (default: the recorded limit)")
	return command
}

func parseWorkers(typed string) (*int, error) {
	count, err := strconv.Atoi(typed)
	if err != nil || count < 0 || count > sizing.MaxWorkers {
		return nil, fmt.Errorf("give a whole number from 0 to %d", sizing.MaxWorkers)
	}
	return &count, nil
}

func parseHours(typed string) (*float64, error) {
	const tenYears = 87660
	hours, err := strconv.ParseFloat(typed, 64)
	if length := new(timeFlag); err != nil && length.Set(typed) == nil {
		hours, err = length.value.Hours(), nil
	}
	if err == nil && hours > 0 && hours <= tenYears {
		return &hours, nil
	}
	return nil, errors.New("give a number of hours above 0 and under ten years, such as 12 or 0.5")
}
