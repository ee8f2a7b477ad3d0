package rules

import (
	"fmt"

	"whymem/internal/analysis/engine"
	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/report"
	"whymem/internal/analysis/trend"
	"whymem/internal/record"
)

// So many threads or processes that pile up are worth a note even while they hold little.
const notableCount = 50

// pilesUp judges a count of threads or processes.
func pilesUp(p *engine.Pass, count ledger.Series) (trend.Trend, bool) {
	const minGrowth, countNoise = 3, 0.5
	t := p.TrendWithin(count, countNoise)
	return t, t.Ongoing && t.Growth >= minGrowth
}

// pile is threads or processes that pile up.
type pile struct {
	what, holder string
	origin       ledger.Place
	stack        record.StackID
	count        trend.Trend
	held         ledger.Series
	claims       engine.Claims
	advice       string
}

// addPile reports a pile if it holds enough, and says whether it did.
func addPile(p *engine.Pass, result *engine.Result, found pile) bool {
	t := p.TrendOf(found.held)
	// Their number is exact, while a busy recorder may not have measured the later ones yet.
	if p.IsRepeatedWork {
		t.Growth, t.Ongoing = max(t.Growth, t.Rise, p.Threshold), true
		t.Rate = t.Growth / p.JudgedSeconds()
	}
	if !p.IsGrowing(t) {
		if found.count.Growth >= notableCount {
			result.Note("%s have piled up from %s, though they hold little", found.holder, found.origin)
		}
		return false
	}
	origin, _ := ledger.OriginOf(p.Frames, found.stack)
	result.AddToPhase(origin.Phase, t.Growth)
	result.Growth += t.Growth
	sites := engine.NewSiteTally()
	sites.Add(found.origin, found.stack, t.Growth)
	result.Add(engine.Finding{
		Bytes: t.Growth, Rate: t.Rate, Claims: found.claims, Sites: p.Sites(sites, t.Growth), Holders: []string{found.holder},
		Summary:  fmt.Sprintf("%s are started and never end, at %s each", found.what, size(t.Growth/found.count.Growth)),
		Evidence: []string{fmt.Sprintf("their number rose from %.0f to %.0f", found.count.From, found.count.To)},
		Remedies: []report.Remedy{advice(found.advice)},
	})
	return true
}
