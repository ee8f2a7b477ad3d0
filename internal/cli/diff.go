package cli

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"whymem/internal/analysis/compare"
	"whymem/internal/view/text"
)

func diffCommand() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use:                   "diff [flags] RECORDING RECORDING...",
		Short:                 "Show runs side by side, and what accounts for the difference from the first",
		Example:               "  whymem diff before.wm after.wm",
		DisableFlagsInUseLine: true,
		RunE: func(_ *cobra.Command, paths []string) error {
			if len(paths) < 2 {
				return errors.New("diff needs at least two recordings")
			}
			inputs, err := readRuns(paths)
			if err != nil {
				return failed(err)
			}
			comparison := compare.Runs(inputs)
			if asJSON {
				return failed(writeJSON(os.Stdout, comparison))
			}
			_, err = fmt.Print(text.Comparison(comparison, styleFor(os.Stdout)))
			return failed(err)
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print the comparison as JSON")
	return command
}

// readRuns takes each path for a run of its own, and prints its warnings.
func readRuns(paths []string) (runs []compare.Input, err error) {
	for _, given := range paths {
		path, report, err := readReport(given)
		if err != nil {
			return nil, err
		}
		for _, warning := range report.Warnings {
			say("warning: %s: %s", path, warning)
		}
		runs = append(runs, compare.Input{Recording: path, Report: report})
	}
	return runs, nil
}
