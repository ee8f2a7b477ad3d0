// Package rules has a file for each cause, with its help, its rule and its own words, and a few files that they share.
// What is known of libraries is in package libraries; only the rules for GPUs, which read torch's counters, name one.
// No rule knows a test case. docs/development.md shows how to add one.
package rules

import (
	"cmp"
	"slices"

	"whymem/internal/analysis/engine"
	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/report"
	"whymem/internal/analysis/trend"
	"whymem/internal/units"
)

// All has every rule. The engine orders them by their stages and by After.
var All []*engine.Rule

func register(rule engine.Rule) *engine.Rule {
	All = append(All, &rule)
	return &rule
}

// Causes lists every cause that a report can name: the host's, and then the GPUs'.
func Causes() (causes []report.Cause) {
	inOrder := slices.DeleteFunc(slices.Clone(All), func(rule *engine.Rule) bool { return rule.Cause == nil })
	slices.SortFunc(inOrder, func(a, b *engine.Rule) int {
		return cmp.Or(cmp.Compare(a.Stage, b.Stage), cmp.Compare(a.Cause.ID, b.Cause.ID))
	})
	for _, rule := range inOrder {
		if !slices.ContainsFunc(causes, func(cause report.Cause) bool { return cause.ID == rule.Cause.ID }) {
			causes = append(causes, *rule.Cause)
		}
	}
	return causes
}

// CausesNamed returns the cause with an ID, or those with an alias.
func CausesNamed(word string) []report.Cause {
	return slices.DeleteFunc(Causes(), func(cause report.Cause) bool { return cause.ID != word && !slices.Contains(cause.Aliases, word) })
}

func size(bytes float64) string { return units.Bytes(int64(bytes)) }

// advice is a change to the job's code, and remedy one that --remedy can make.
func advice(text string) report.Remedy { return report.Remedy{Text: text} }

func remedy(id, text string) report.Remedy { return report.Remedy{ID: &id, Text: text} }

// noteStopped tells of a large rise that is over, which is warm-up and no finding.
func noteStopped(p *engine.Pass, result *engine.Result, what string, t trend.Trend) {
	if !t.Ongoing && t.Growth >= p.Threshold {
		result.Note("%s rose by %s in the first %s, and then stopped", what, size(t.Growth), units.Duration(t.Settled))
	}
}

func groupName(group *ledger.SpawnGroup, count float64) string {
	what := units.Plural(int(count), "process", "processes")
	if group.Target != "" {
		return what + " running " + group.Target
	}
	return what + " of " + group.Command
}
