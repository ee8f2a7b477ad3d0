package ranks

import (
	"slices"
	"testing"

	"whymem/internal/analysis/report"
	"whymem/internal/analysis/rules"
	"whymem/internal/limit"
)

func TestANodeFillsOnlyWithWhatItsLimitCounts(t *testing.T) {
	all := []limit.Measure{limit.Unreclaimable, limit.PSS, limit.SummedRSS, limit.Anonymous}
	for cause, countedBy := range map[string][]limit.Measure{
		"python-retained": all,
		"file-cache":      {limit.PSS, limit.SummedRSS},
		"fork-cow":        {limit.Unreclaimable, limit.PSS},
		"shared-memory":   {limit.Unreclaimable, limit.PSS, limit.SummedRSS},
	} {
		for _, counts := range all {
			findings := []report.Finding{{Cause: "gc-cycles", BytesPerSecond: 1}, {Cause: cause, Traits: rules.CausesNamed(cause)[0].Traits, BytesPerSecond: 4}}
			r := &report.Report{Findings: findings}
			shared := &node{
				Node:  report.Node{Limit: limit.Limit{Kind: limit.Slurm, Bytes: 1000, Counts: counts}},
				tasks: []*Task{{Report: r}, {Report: r}},
				loads: []report.Load{{Headroom: 1000}, {Headroom: 1000}},
			}
			want := 500.0
			if slices.Contains(countedBy, counts) {
				want = 100
			}
			if _, got := soonestFull([]*node{shared}, shared.tasks[0]); got != want {
				t.Errorf("%s, counted as %s: full in %g s, want %g", cause, counts, got, want)
			}
		}
	}
}
