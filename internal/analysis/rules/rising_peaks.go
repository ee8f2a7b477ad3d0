package rules

import (
	"fmt"
	"slices"

	"whymem/internal/analysis/engine"
	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/report"
	"whymem/internal/analysis/trend"
)

var risingPeaks = &report.Cause{
	ID:    "rising-peaks",
	Brief: "each step gives its memory back, but needs more than the last",
	Means: `Nothing piles up, so the job's lowest level stays the same. But each step works on more than the one before: an
expanding window, a history that is read whole, a context that gets longer. One of the peaks will reach the limit.`,
	Bad: `for day in range(1, days):
    model.fit(load(range(day)))             # all the days so far`,
	Fixed: `for day in range(1, days):
    model.fit(load(range(max(day - 30, 0), day)))`,
	Traits: report.Traits{IsOfPeaks: true},
}

var risingPeaksRule = register(engine.Rule{Cause: risingPeaks, Stage: engine.Peaks, Run: findRisingPeaks})

const (
	// The highest peaks of this many equal times are compared. A job of fewer steps than the second shows no pattern.
	risingParts, fewestSteps = 12, 6
	// Of all pairs of those, this share must be in rising order. Chance gives that to one job in a thousand of six steps,
	// and to none of twelve.
	risingPairs = 0.94
)

// findRisingPeaks leaves a job with other findings alone, since the copies of what it keeps rise too.
func findRisingPeaks(p *engine.Pass) (result engine.Result) {
	// Teardown is judged by the floor, and would cut off the last steps.
	first, clock := p.First, p.Clock[p.First:]
	if len(p.Outcome().Findings) > 0 || len(clock) < 2*fewestSteps {
		return result
	}
	above := p.Sum(slices.DeleteFunc(p.Select(ledger.Live), func(account *ledger.Account) bool { return account.IsSingle }))
	floor := trend.FloorOf(above)
	above.AddScaled(floor, -1)
	above.Add(p.Burst)
	tops, times := topsOfSteps(clock, above[first:], p.Burst[first:])
	if len(tops) < fewestSteps {
		return result
	}
	var rising, pairs float64
	for i, top := range tops {
		for _, later := range tops[i+1:] {
			if pairs++; later > top {
				rising++
			}
		}
	}
	last := len(tops) - 1
	rise, late := tops[last]-tops[0], tops[last]-tops[last*2/3]
	if rising < risingPairs*pairs || rise < max(smallestSpike, p.Threshold) || late < trend.LateShare*rise {
		return result
	}
	sites := engine.NewSiteTally()
	for _, account := range p.Peak.Accounts {
		if account.Kind == ledger.Live && !account.IsSingle {
			sites.Add(account.Site, account.Stack, account.Bytes[p.Peak.At]-trend.Quantile(p.Times[first:], account.Bytes[first:], 0))
		}
	}
	result.Growth = rise
	result.Add(engine.Finding{
		Bytes: rise, Rate: rise / (times[last] - times[0]), Sites: p.Sites(sites, rise),
		Summary:  "each step gives its memory back, but needs more than the last",
		Evidence: []string{fmt.Sprintf("a step took %s at first, and %s at the end", size(tops[0]), size(tops[last]))},
		Remedies: []report.Remedy{advice("bound what one step works on: a sliding window, a sample, or chunks")},
	})
	return result
}

// topsOfSteps returns the highest peak that ends in each part of the run, with its time. A peak ends when the series
// has fallen to half of it, or at once if it lay between two samples.
func topsOfSteps(clock, above, bursts []float64) (tops, times []float64) {
	var top, at float64
	lastPart, length := -1, clock[len(clock)-1]-clock[0]
	for i, value := range above {
		if value > top {
			top, at = value, clock[i]
		}
		if top < trend.SmallestSite || value-bursts[i] > top/2 {
			continue
		}
		if part := min(int((at-clock[0])/length*risingParts), risingParts-1); part != lastPart {
			tops, times, lastPart = append(tops, top), append(times, at), part
		} else if last := len(tops) - 1; top > tops[last] {
			tops[last], times[last] = top, at
		}
		top = 0
	}
	return tops, times
}
