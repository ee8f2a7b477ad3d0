package text

import (
	"whymem/internal/analysis/check"
	"whymem/internal/analysis/report"
)

var results = map[check.Result]struct{ word, mark, color string }{
	check.Passes: {"passed", "ok", green}, check.Fails: {"FAILED", "FAIL", red}, check.CannotJudge: {"cannot judge", "?", yellow},
}

// Judgement says which budgets were met and which were exceeded, and then why.
func Judgement(judgement check.Judgement, r *report.Report, recording string, style Style) string {
	p := page{Style: style}
	p.styled(results[judgement.Result].color, "whymem check: %s", results[judgement.Result].word)
	for _, check := range judgement.Checks {
		p.item(results[check.Result].mark, check.Says)
	}
	if len(judgement.Differences) > 0 {
		p.line("what takes more than in the baseline:")
		p.differences(first(judgement.Differences, shownParts))
	}
	if judgement.Result == check.Fails {
		p.blank()
		p.WriteString(Verdict(r, recording, style))
		return p.String()
	}
	for _, finding := range r.Findings {
		p.line("note: %s: %s", finding.Cause, finding.Summary)
	}
	p.remarks(nil, r.Warnings)
	return p.String()
}
