package diagnose

import (
	"cmp"
	"fmt"

	"whymem/internal/ledger"
	"whymem/internal/trend"
	"whymem/internal/units"
)

var threadLeak = Cause{
	Name:  "thread-leak",
	Brief: "threads pile up, with all that they hold",
	Means: `Threads are started and never end. A thread that waits for ever keeps its stack and every object that its
locals lead to, and the collector can free none of it. The site is the line that started them.`,
	Bad: `def validate():
    batches = Prefetch(source)    # its thread blocks on a full queue
    return score(next(batches))`,
	Fixed: `def validate():
    with Prefetch(source) as batches:   # stops and joins the thread
        return score(next(batches))`,
}

// So many threads or processes that pile up are worth a note even while they hold little.
const notableCount = 50

// pilesUp judges a count of threads or processes.
func (a *analysis) pilesUp(count ledger.Series) (trend.Trend, bool) {
	const fewest, countNoise = 3, 0.5
	t := a.trendWithin(count, countNoise)
	return t, t.Ongoing && t.Growth >= fewest
}

func (a *analysis) findThreadLeaks() {
	for _, threads := range a.Threads {
		count, piling := a.pilesUp(threads.Count)
		if !piling {
			continue
		}
		// They hold what they allocated, and what the census found in their frames.
		held, shares := a.NewSeries(), map[*ledger.Account]float64{}
		for _, account := range a.unclaimed(ledger.Live, ledger.Stacks) {
			share := shareOf(latestCensus(account), func(h ledger.Holding) bool { return h.ByThreads == threads })
			if account.Thread == threads.Origin && threads.Origin.File != "" {
				share = 1
			}
			shares[account] = share
			held.AddScaled(account.Bytes, share)
		}
		t := a.trendOf(held)
		if !t.Ongoing || !a.isLarge(t.Growth, t.Steady) {
			if count.Growth >= notableCount {
				a.note("threads from %s pile up (%s so far), though they hold little", threads.Origin, units.Count(int64(count.To)))
			}
			continue
		}
		for account, share := range shares {
			a.claimed[account] += share
		}
		a.leakedThreads[threads] = true
		a.growth += t.Growth
		a.notePhase(threads.Stack, t.Growth)
		a.add(Finding{
			Cause: threadLeak.Name, Bytes: int64(t.Growth), BytesPerSecond: t.Rate,
			Summary:  fmt.Sprintf("threads are started and never end, at %s each", size(t.Growth/count.Growth)),
			Evidence: []string{fmt.Sprintf("their number rose from %.0f to %.0f", count.From, count.To)},
			Sites:    a.onlySite(threads.Origin, threads.Stack, t.Growth),
			Holders:  []string{units.Plural(int(count.To), "thread", "threads") + " running " + cmp.Or(threads.Target, "an unknown function")},
			Remedies: []Remedy{advice("give each thread a way to end and join it, or reuse one pool")},
		})
	}
}
