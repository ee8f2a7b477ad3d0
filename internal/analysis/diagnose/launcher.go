package diagnose

import (
	"slices"

	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/trend"
	"whymem/internal/record"
)

// ranksSpan returns the first and the last sample with a rank below a launcher, which only waits before and after
// them. Where the job allocates then, or has no such ranks, it returns the first and the last of all.
func ranksSpan(l *ledger.Ledger) (first, last int) {
	hasRank := func(sample record.Sample) bool {
		return slices.ContainsFunc(sample.Processes, func(usage record.Usage) bool { return l.Processes[usage.ID].Rank != nil })
	}
	first, last = slices.IndexFunc(l.Samples, hasRank), len(l.Samples)-1
	if first < 0 {
		return 0, last
	}
	end, live := last, repeatedLive(l)
	for !hasRank(l.Samples[end]) {
		end--
	}
	if live[:first].Peak() >= trend.SmallestSite {
		first = 0
	}
	if live[end+1:].Peak() < trend.SmallestSite {
		last = end
	}
	return first, last
}
