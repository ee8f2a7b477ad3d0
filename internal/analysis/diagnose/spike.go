package diagnose

import (
	"fmt"
	"slices"

	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/trend"
	"whymem/internal/record"
	"whymem/internal/units"
)

var spike = Cause{
	Name:  "spike",
	Brief: "a brief peak far above the job's usual level",
	Means: `The job is level but for one moment: a pairwise matrix, a concatenation, a checkpoint. That moment decides how
much memory it must be given, and monitoring that samples every 30 s does not see it.`,
	Bad:   `distances = pairwise_distances(points)              # n x n at once`,
	Fixed: `for block in pairwise_distances_chunked(points, working_memory=64): ...`,
}

const (
	// The usual peak is the median of the peaks of this many equal times, so a peak that comes with each of three or
	// more epochs is usual.
	peakParts = 6
	// One batch more or less in flight moves a peak by as much as the least finding, so a spike must be twice that...
	smallestSpike = 2 * smallestFinding
	// ...and change what the job has to be given.
	spikeShare = 0.2
	// A peak in this first share of the run is the loading of data.
	loadingShare = 0.1
	// A spike lasts at most this share of the run; or half as long if it never falls, since a late load looks alike.
	longestSpike = 0.25
)

// peakOf is a peak that stands above the usual ones.
type peakOf struct {
	at               int
	bytes, usual     float64
	seconds          float64
	falls, isLoading bool
}

func (a *analysis) highestPeak(level, peaks ledger.Series, from int) (peak peakOf, stands bool) {
	start, length := a.Times[a.first], a.judgedSeconds()
	parts := make([]float64, peakParts)
	for i := a.first; i < len(peaks); i++ {
		part := min(int((a.Times[i]-start)/max(length, 1e-9)*peakParts), peakParts-1)
		parts[part] = max(parts[part], peaks[i])
	}
	parts = slices.DeleteFunc(parts, func(top float64) bool { return top == 0 }) // times without a sample
	top, usualPeak := peaks[from:].Peak(), trend.Median(parts)
	peak = peakOf{at: from + slices.Index(peaks[from:], top), usual: trend.Median(level[a.first:])}
	peak.bytes, peak.isLoading = top-peak.usual, a.Times[peak.at] < start+loadingShare*length
	last := peak.at
	for i := max(from, 1); i < len(peaks); i++ {
		if peaks[i] > (top+usualPeak)/2 {
			peak.seconds, last = peak.seconds+a.Times[i]-a.Times[i-1], i
		}
	}
	peak.falls = a.Times[last] < start+(1-loadingShare/2)*length
	longest := longestSpike * length
	if !peak.falls {
		longest /= 2
	}
	return peak, top-usualPeak >= max(smallestSpike, spikeShare*trend.Median(a.Total[a.first:])) && peak.seconds <= longest
}

// findSpike looks at the total, less the most that imports and the other findings have taken so far. That holds
// when their memory is freed and lies in the heap.
func (a *analysis) findSpike() {
	accounts := slices.DeleteFunc(slices.Clone(a.Accounts), func(account *ledger.Account) bool {
		return account.Kind.Reclaimable() || account.Kind == ledger.Imported
	})
	level, left := a.Unreclaimable(), a.sumUnclaimed(accounts)
	var taken float64
	for i := range level {
		taken = max(taken, level[i]-left[i])
		level[i] -= taken
	}
	peaks := slices.Clone(level)
	peaks.Add(a.Burst)
	peak, stands := a.highestPeak(level, peaks, a.first)
	if stands && peak.isLoading && peak.falls {
		a.note("while it loaded, the job briefly took %s more than it usually does", size(peak.bytes))
		peak, stands = a.highestPeak(level, peaks, min(a.Index(a.Times[a.first]+loadingShare*a.judgedSeconds())+1, len(peaks)-1))
		stands = stands && peak.seconds > 0 && peaks[peak.at] > peaks[max(peak.at-1, 0)]
	}
	if !stands {
		return
	}
	sites := newTally()
	for _, account := range accounts {
		excess := (account.Bytes[peak.at] - trend.Median(account.Bytes[a.first:])) * (1 - a.claimed[account])
		if account.Kind == ledger.Copied {
			sites.add(account.Team.Origin, account.Team.Stack, excess)
		} else {
			sites.add(account.Site, account.Stack, excess)
		}
	}
	a.addBlame(sites, record.BurstBlocks, func(blame record.Blame) bool { return a.Index(blame.Time) == peak.at })
	a.add(Finding{
		Cause: spike.Name, Bytes: int64(peak.bytes), Sites: a.sites(sites, peak.bytes),
		Summary:  fmt.Sprintf("a brief peak, %s into the run", units.Duration(a.Times[peak.at])),
		Evidence: []string{fmt.Sprintf("the job stood that far above its usual level for at most %s", units.Duration(peak.seconds))},
		Remedies: []Remedy{advice("do this step in chunks, or in place; otherwise ask for enough memory for the peak")},
	})
}
