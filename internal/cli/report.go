package cli

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"whymem/internal/view/text"
)

func reportCommand() *cobra.Command {
	var asJSON, full bool
	command := &cobra.Command{
		Use:   "report [flags] [RECORDING | FOLDER]",
		Short: "Print the verdict of a finished, running or killed job",
		Long:  "Print the verdict of a finished, running or killed job: by default, the newest recording here.",
		Example: `  whymem report
  whymem report --full job.wm
  whymem report --json job.wm | jq '.findings[0].sites'`,
		DisableFlagsInUseLine: true,
		RunE: func(_ *cobra.Command, paths []string) error {
			if len(paths) > 1 {
				return errors.New("report takes one recording; to compare several, use whymem diff")
			}
			path, report, err := readReport(append(paths, ".")[0])
			switch {
			case err != nil:
			case asJSON:
				for _, warning := range report.Warnings {
					say("warning: %s", warning)
				}
				err = writeJSON(os.Stdout, report)
			case full:
				_, err = fmt.Print(text.Full(report, styleFor(os.Stdout)))
			default:
				_, err = fmt.Print(text.Verdict(report, path, styleFor(os.Stdout)))
			}
			return failed(err)
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print the whole report as JSON")
	command.Flags().BoolVar(&full, "full", false, "print every site, holder, stack and note, and the footprint")
	return command
}
