package cli

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"whymem/internal/analysis/rules"
	"whymem/internal/capture/remedy"
	"whymem/internal/view/text"
)

func explainCommand() *cobra.Command {
	var names, ids []string
	for _, cause := range rules.Causes() {
		names = append(names, cause.ID)
	}
	for _, known := range remedy.All {
		ids = append(ids, known.ID)
	}
	return &cobra.Command{
		Use:       "explain [CAUSE | REMEDY | remedies]",
		Short:     "Say what a cause means, with a bad and a fixed example, or what a remedy does",
		Example:   "  whymem explain\n  whymem explain gc-cycles\n  whymem explain fragmentation\n  whymem explain remedies\n  whymem explain trim",
		Args:      cobra.MaximumNArgs(1),
		ValidArgs: slices.Concat(names, ids, []string{"remedies"}),
		RunE: func(_ *cobra.Command, asked []string) error {
			word := strings.ToLower(strings.NewReplacer("_", "-", " ", "-").Replace(strings.Join(asked, "")))
			causes, style := rules.CausesNamed(word), styleFor(os.Stdout)
			var page string
			switch {
			case len(asked) == 0:
				page = text.Causes(rules.Causes(), style)
			case word == "remedies":
				page = text.Remedies(remedy.All, style)
			case len(causes) == 1:
				page = text.Explanation(causes[0], style)
			case len(causes) > 1:
				page = text.Causes(causes, style)
			case slices.Contains(ids, word):
				page = text.Remedy(remedy.All[slices.Index(ids, word)], style)
			default:
				return exitError{exitUsage, fmt.Errorf("%q is not a cause; they are %s; for the remedies, see: whymem explain remedies", asked[0], strings.Join(names, ", "))}
			}
			_, err := fmt.Print(page)
			return failed(err)
		},
	}
}
