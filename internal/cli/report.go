package cli

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"whymem/internal/app/load"
	"whymem/internal/view/markdown"
	"whymem/internal/view/text"
)

func reportCommand() *cobra.Command {
	var asJSON, asMarkdown, full bool
	var page string
	command := &cobra.Command{
		Use:   "report [flags] [RECORDING | FOLDER]...",
		Short: "Print the verdict of a finished, running or killed job",
		Long:  "Print the verdict of a finished, running or killed job: by default, the newest one here.\nThe recordings of many ranks give one verdict.",
		Example: `  whymem report
  whymem report --full job.wm
  whymem report --html report.html job.wm
  whymem report --markdown job.wm > issue.md
  whymem report --json job.wm | jq '.findings[0].sites'`,
		DisableFlagsInUseLine: true,
		RunE: func(command *cobra.Command, paths []string) error {
			if len(paths) == 0 {
				paths = []string{"."}
			}
			if command.Flags().Changed("html") {
				if err := checkPage(page, asJSON || asMarkdown || full); err != nil {
					return err
				}
			}
			path, report, err := load.Paths(paths...)
			if err == nil && page != "" {
				err = writePage(page, report)
			}
			switch {
			case err != nil:
			case asJSON:
				for _, warning := range report.Warnings {
					say("warning: %s", warning)
				}
				err = writeJSON(os.Stdout, report)
			case asMarkdown:
				_, err = fmt.Print(markdown.Report(report))
			case full:
				_, err = fmt.Print(text.Full(report, styleFor(os.Stdout)))
			case page == "":
				_, err = fmt.Print(text.Verdict(report, path, styleFor(os.Stdout)))
			}
			return failed(err)
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print the whole report as JSON")
	command.Flags().BoolVar(&full, "full", false, "print every site, holder, stack and note, and the footprint")
	command.Flags().StringVar(&page, "html", "", "write a page with charts to `FILE`, or - for stdout")
	command.Flags().BoolVar(&asMarkdown, "markdown", false, "print text to paste into a GitHub issue")
	command.MarkFlagsMutuallyExclusive("json", "markdown")
	return command
}
