// Package wording makes the sentences about a whole job from the data of its report: the headline, how it ended, the
// notes and the warnings. Every view shows these, and none makes or parses its own. A cause's own words are in its rule.
package wording

import (
	"fmt"
	"slices"

	"whymem/internal/analysis/report"
)

// Complete fills in the sentences of a report. Call it once, when the report's data are final.
func Complete(r *report.Report) *report.Report {
	r.Headline, r.Notes, r.Warnings = Headline(r), notes(r), warnings(r)
	r.RankGroups = slices.Clone(r.RankGroups)
	for i, group := range r.RankGroups {
		r.RankGroups[i].Label, r.RankGroups[i].Summary = groupLabel(group), groupSummary(group.Members)
	}
	if r.OuterRanks != nil && len(r.RankGroups) > 1 {
		r.Findings = slices.Clone(r.Findings)
		for i, finding := range r.Findings {
			if len(finding.Ranks) > 0 {
				r.Findings[i].Summary += " (" + Ranks(finding.Ranks) + ")"
			}
		}
	}
	return r
}

// sentences is a list that is never null in JSON, and has each sentence once.
type sentences []string

func (s *sentences) add(format string, arguments ...any) { s.addIf(true, format, arguments...) }

func (s *sentences) addIf(when bool, format string, arguments ...any) {
	if sentence := fmt.Sprintf(format, arguments...); when && sentence != "" && !slices.Contains(*s, sentence) {
		*s = append(*s, sentence)
	}
}
