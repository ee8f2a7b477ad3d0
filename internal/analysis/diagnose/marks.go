package diagnose

import (
	"cmp"
	"math"
	"slices"

	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/report"
)

// describeMarks gives the growth by the steps and phases that the job marked.
func (d *diagnosis) describeMarks(phases map[string]float64) {
	r := d.report
	r.Phases = []report.Part{}
	if slices.ContainsFunc(d.Accounts, func(account *ledger.Account) bool { return account.Phase != "" }) {
		for _, name := range ledger.Ranked(phases) {
			if phases[name] >= smallestPart {
				r.Phases = append(r.Phases, report.Part{Name: cmp.Or(name, "(outside any phase)"), Bytes: int64(phases[name])})
			}
		}
	}
	count := int64(d.Steps.Peak())
	if d.End != nil {
		count = max(count, d.End.Steps)
	}
	if count == 0 {
		return
	}
	steps := d.TrendWithin(d.Steps, 0)
	r.Steps = &report.Steps{Count: count}
	if steps.Rate == 0 {
		return
	}
	for i := range r.Findings {
		if finding := &r.Findings[i]; finding.BytesPerSecond > 0 {
			finding.BytesPerStep = new(math.Round(finding.BytesPerSecond / steps.Rate))
			if !finding.IsOnGPU() {
				r.Steps.BytesPerStep += *finding.BytesPerStep
			}
		}
	}
}
