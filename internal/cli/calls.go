package cli

import (
	"errors"
	"os"
	"time"

	"github.com/spf13/cobra"

	"whymem/internal/analysis/diagnose"
	"whymem/internal/app/load"
	"whymem/internal/view/text"
)

// callsCommand diagnoses part of a run for the pytest plugin. python/whymem/_pytest_parent.py is its only caller.
func callsCommand() *cobra.Command {
	var from, to, count int64
	command := &cobra.Command{
		Use:     "judge-calls --from NANOSECONDS --to NANOSECONDS --count N RECORDING",
		Short:   "Judge the calls that a running job made between two Unix times, for the pytest plugin",
		Example: "  whymem judge-calls --from 1700000000000000000 --to 1700000003000000000 --count 500 job.wm",
		Hidden:  true,
		Args:    cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, paths []string) error {
			if count < 1 || to <= from {
				return errors.New("--count must be 1 or more, and --to after --from")
			}
			recording, err := load.Await(paths[0], time.Unix(0, to))
			if err != nil {
				return failed(err)
			}
			at := func(nanoseconds int64) float64 {
				return time.Unix(0, nanoseconds).Sub(recording.Header.Started).Seconds()
			}
			stretch := diagnose.Between(recording, at(from), at(to))
			return failed(writeJSON(os.Stdout, map[string]any{
				"drift": stretch.Drift, "bytes": stretch.Bytes, "text": text.Calls(stretch, count),
				"is_guess": len(stretch.Findings) == 0 || stretch.Findings[0].IsGuess,
			}))
		},
	}
	command.Flags().Int64Var(&from, "from", 0, "when the first call began")
	command.Flags().Int64Var(&to, "to", 0, "when the last call ended")
	command.Flags().Int64Var(&count, "count", 0, "how many calls there were")
	return command
}
