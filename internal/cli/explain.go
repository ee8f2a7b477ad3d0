package cli

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"whymem/internal/diagnose"
	"whymem/internal/view/text"
)

func explainCommand() *cobra.Command {
	var names []string
	for _, cause := range diagnose.Causes {
		names = append(names, cause.Name)
	}
	return &cobra.Command{
		Use:       "explain [CAUSE]",
		Short:     "Say what a cause means, with a bad and a fixed example",
		Example:   "  whymem explain\n  whymem explain gc-cycles",
		Args:      cobra.MaximumNArgs(1),
		ValidArgs: names,
		RunE: func(_ *cobra.Command, asked []string) error {
			if len(asked) == 0 {
				_, err := fmt.Print(text.Causes(diagnose.Causes, styleFor(os.Stdout)))
				return failed(err)
			}
			for _, cause := range diagnose.Causes {
				if cause.Name == strings.ToLower(strings.ReplaceAll(asked[0], "_", "-")) {
					_, err := fmt.Print(text.Explanation(cause, styleFor(os.Stdout)))
					return failed(err)
				}
			}
			return exitError{exitUsage, fmt.Errorf("%q is not a cause; they are %s", asked[0], strings.Join(names, ", "))}
		},
	}
}
