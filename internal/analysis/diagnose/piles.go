package diagnose

import (
	"fmt"

	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/trend"
	"whymem/internal/record"
)

// So many threads or processes that pile up are worth a note even while they hold little.
const notableCount = 50

// pilesUp judges a count of threads or processes.
func (a *analysis) pilesUp(count ledger.Series) (trend.Trend, bool) {
	const fewest, countNoise = 3, 0.5
	t := a.trendWithin(count, countNoise)
	return t, t.Ongoing && t.Growth >= fewest
}

// pile is threads or processes that pile up.
type pile struct {
	cause        Cause
	what, holder string
	origin       ledger.Place
	stack        record.StackID
	count        trend.Trend
	held         ledger.Series
	advice       string
}

// addPile reports a pile if it holds enough, and says whether it did.
func (a *analysis) addPile(p pile) bool {
	t := a.trendOf(p.held)
	// Their number is exact, while a busy recorder may not have measured the later ones yet.
	if a.isStretch {
		t.Growth, t.Ongoing = max(t.Growth, t.Rise, a.threshold), true
		t.Rate = t.Growth / a.judgedSeconds()
	}
	if !t.Ongoing || !a.isLarge(t.Growth, t.Steady) {
		if p.count.Growth >= notableCount {
			a.note("%s have piled up from %s, though they hold little", p.holder, p.origin)
		}
		return false
	}
	origin, _ := ledger.OriginOf(a.Frames, p.stack)
	a.phases[origin.Phase] += t.Growth
	a.growth += t.Growth
	sites := newTally()
	sites.add(p.origin, p.stack, t.Growth)
	a.add(Finding{
		Cause: p.cause.Name, Bytes: int64(t.Growth), BytesPerSecond: t.Rate,
		Summary:  fmt.Sprintf("%s are started and never end, at %s each", p.what, size(t.Growth/p.count.Growth)),
		Evidence: []string{fmt.Sprintf("their number rose from %.0f to %.0f", p.count.From, p.count.To)},
		Sites:    a.sites(sites, t.Growth), Holders: []string{p.holder}, Remedies: []Remedy{{Text: p.advice}},
	})
	return true
}
