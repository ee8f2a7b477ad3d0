package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"whymem/internal/analysis/sizing"
	"whymem/internal/app/load"
	"whymem/internal/units"
	"whymem/internal/view/text"
)

func sizeCommand() *cobra.Command {
	var asJSON bool
	var question sizing.Question
	var within, onGPU sizeFlag
	var batches []int
	command := &cobra.Command{
		Use:   "size [flags] RECORDING|FOLDER...",
		Short: "Say how much memory to request, and how many workers a limit affords",
		Long: `Say how much memory to request from Slurm or Kubernetes, and how many workers a limit affords.
Runs with two different counts of workers give the narrowest range. Ranks that share a node are summed.
With --batch, say how large a batch fits the GPU, or the host's limit.`,
		Example: `  whymem size job.wm
  whymem size --workers 16 --hours 12 two.wm four.wm
  whymem size --limit 32G --enforcer kubernetes two.wm four.wm
  whymem size --batch 16,32 --gpu-memory 80G small.wm large.wm`,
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
			question.GPUBytes = *cmp.Or(onGPU.bytes, new(int64))
			switch {
			case onGPU.bytes != nil && (len(batches) == 0 || question.GPUBytes == 0):
				return errors.New("--gpu-memory needs a size above 0, and --batch with the batch size of each recording")
			case len(batches) > 0 && len(batches) != len(paths):
				return fmt.Errorf("--batch has %s for %s; give one for each, in their order",
					units.Plural(len(batches), "size", "sizes"), units.Plural(len(paths), "recording", "recordings"))
			}
			answer, err := sizeOf(paths, batches, question)
			if err != nil {
				return failed(err)
			}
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
	flags.Func("batch", "give the batch size of each recording, as `N[,N...]`, to get the largest that fits", func(typed string) error {
		more, err := parseBatches(typed)
		batches = append(batches, more...)
		return err
	})
	flags.Var(&onGPU, "gpu-memory", "with --batch, fit a GPU of `SIZE` (default: the recorded one)")
	return command
}

func sizeOf(paths []string, batches []int, question sizing.Question) (sizing.Answer, error) {
	runs, err := load.SizingRuns(paths, batches, say)
	if err != nil {
		return sizing.Answer{}, err
	}
	answer := sizing.Size(runs, question)
	if len(batches) > 0 {
		err = answer.AddBatch(runs, question)
	}
	return answer, err
}

func parseBatches(typed string) (batches []int, err error) {
	for word := range strings.SplitSeq(strings.Trim(typed, ", "), ",") {
		batch, err := strconv.ParseInt(strings.TrimSpace(word), 10, 32)
		if err != nil || batch < 1 {
			return nil, errors.New("give whole numbers above 0, such as 16 or 16,32")
		}
		batches = append(batches, int(batch))
	}
	return batches, nil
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
