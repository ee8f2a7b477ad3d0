package cli

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"whymem/internal/analysis/compare"
	"whymem/internal/app/load"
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
			inputs, err := load.Runs(paths, say)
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
