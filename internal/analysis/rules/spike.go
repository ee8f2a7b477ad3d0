package rules

import (
	"fmt"
	"slices"

	"whymem/internal/analysis/engine"
	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/report"
	"whymem/internal/analysis/trend"
	"whymem/internal/record"
	"whymem/internal/units"
)

var spike = &report.Cause{
	ID:    "spike",
	Brief: "a brief peak far above the job's usual level",
	Means: `The job is level but for one moment: a pairwise matrix, a concatenation, a checkpoint. That moment decides how
much memory it must be given, and monitoring that samples every 30 s does not see it.`,
	Bad:    `distances = pairwise_distances(points)              # n x n at once`,
	Fixed:  `for block in pairwise_distances_chunked(points, working_memory=64): ...`,
	Traits: report.Traits{IsTransient: true, Opening: "memory is level but for a spike of"},
}

var spikeRule = register(engine.Rule{Cause: spike, Stage: engine.Peaks, After: []*engine.Rule{passingCopiesRule}, Run: findSpike})

const (
	// The usual peak is the median of the peaks of this many equal times, so a peak that comes with each of three or
	// more epochs is usual.
	peakParts = 6
	// One batch more or less in flight moves a peak by as much as the least finding, so a spike must be twice that...
	smallestSpike = 2 * trend.SmallestFinding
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

// loadedAt is also no earlier than a model's move to a GPU, since it is built on the host first.
func loadedAt(p *engine.Pass) float64 {
	at := p.Times[p.First] + loadingShare*p.JudgedSeconds()
	for _, t := range p.GPUUsages() {
		if first := slices.IndexFunc(t.Needed.Bytes, func(bytes float64) bool { return bytes >= smallestSpike }); first >= 0 {
			at = max(at, t.Needed.Times[min(first+1, len(t.Needed.Times)-1)])
		}
	}
	return at
}

// isMovedFromDevice reports whether a GPU lost about as much for good, as when a trainer ends.
func isMovedFromDevice(p *engine.Pass, peak peakOf) bool {
	return slices.ContainsFunc(p.GPUUsages(), func(t *ledger.GPUUsage) bool {
		at := p.Times[peak.at]
		before := t.Allocated.Bytes[max(t.Allocated.Index(at-peak.seconds-trend.ShortestJudged), 0) : t.Allocated.Index(at)+1]
		return before.Peak()-t.Allocated.At(t.To) >= peak.bytes/2
	})
}

func highestPeak(p *engine.Pass, level, peaks ledger.Series, from int) (peak peakOf, stands bool) {
	start, length := p.Times[p.First], p.JudgedSeconds()
	parts := make([]float64, peakParts)
	for i := p.First; i < len(peaks); i++ {
		part := min(int((p.Times[i]-start)/max(length, 1e-9)*peakParts), peakParts-1)
		parts[part] = max(parts[part], peaks[i])
	}
	parts = slices.DeleteFunc(parts, func(top float64) bool { return top == 0 }) // times without a sample
	top, usualPeak := peaks[from:].Peak(), trend.Median(parts)
	peak = peakOf{at: from + slices.Index(peaks[from:], top), usual: p.Usual(level)}
	peak.bytes, peak.isLoading = top-peak.usual, p.Times[peak.at] < loadedAt(p)
	last := peak.at
	for i := max(from, 1); i < len(peaks); i++ {
		if peaks[i] > (top+usualPeak)/2 {
			peak.seconds, last = peak.seconds+p.Times[i]-p.Times[i-1], i
		}
	}
	peak.falls = p.Times[last] < start+(1-loadingShare/2)*length
	longest := longestSpike * length
	if !peak.falls {
		longest /= 2
	}
	return peak, top-usualPeak >= max(smallestSpike, spikeShare*p.Usual(p.Total)) && peak.seconds <= longest
}

// findSpike looks at the total, less the most that imports and the other findings have taken so far. That holds
// when their memory is freed and lies in the heap.
func findSpike(p *engine.Pass) (result engine.Result) {
	if p.IsEarly() || slices.ContainsFunc(p.Outcome().Findings, func(f engine.Finding) bool { return f.Cause.Traits.IsOfPeaks }) {
		return result
	}
	accounts := slices.DeleteFunc(slices.Clone(p.Accounts), func(account *ledger.Account) bool {
		return account.Kind.Reclaimable() || account.Kind == ledger.Imported
	})
	level, left := p.Unreclaimable(), p.SumUnclaimed(accounts)
	var taken float64
	for i := range level {
		taken = max(taken, level[i]-left[i])
		level[i] -= taken
	}
	peaks := slices.Clone(level)
	peaks.Add(p.Burst)
	peak, stands := highestPeak(p, level, peaks, p.First)
	if stands && peak.isLoading && peak.falls {
		result.Note("while it loaded, the job briefly took %s more than it usually does", size(peak.bytes))
		peak, stands = highestPeak(p, level, peaks, min(p.Index(loadedAt(p))+1, len(peaks)-1))
		stands = stands && peak.seconds > 0 && peaks[peak.at] > peaks[max(peak.at-1, 0)]
	}
	if !stands {
		return result
	}
	if isMovedFromDevice(p, peak) {
		result.Note("the job took %s more on the host when it moved its tensors off the GPU, %s into the run", size(peak.bytes), units.Duration(p.Times[peak.at]))
		return result
	}
	sites := engine.NewSiteTally()
	for _, account := range accounts {
		excess := (account.Bytes[peak.at] - p.Usual(account.Bytes)) * p.Left(account)
		if account.Kind == ledger.Copied {
			sites.Add(account.Group.Origin, account.Group.Stack, excess)
		} else {
			sites.Add(account.Site, account.Stack, excess)
		}
	}
	sites.AddBlame(p.Ledger, record.BurstBlocks, func(blame record.Blame) bool { return p.Index(blame.Time) == peak.at })
	finding := engine.Finding{
		Bytes: peak.bytes, Sites: p.Sites(sites, peak.bytes),
		Summary:  fmt.Sprintf("a brief peak, %s into the run", units.Duration(p.Times[peak.at])),
		Evidence: []string{fmt.Sprintf("the job stood that far above its usual level for at most %s", units.Duration(peak.seconds))},
		Remedies: []report.Remedy{advice("do this step in chunks, or in place; otherwise ask for enough memory for the peak")},
	}
	copied := p.Unclaimed(ledger.Copied)
	if copies := copiesAt(p, copied, peak.at); copies.areOfImports() && copies.bytes-p.Usual(p.Sum(copied)) > majority*peak.bytes {
		finding.Summary += ", while forked workers " + copyingImports
		finding.Remedies = []report.Remedy{remedy("freeze-before-fork", freezeImports), advice("otherwise ask for enough memory for the peak")}
	}
	result.Add(finding)
	return result
}
