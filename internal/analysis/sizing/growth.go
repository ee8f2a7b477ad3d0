package sizing

import (
	"math"
	"slices"

	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/report"
	"whymem/internal/analysis/trend"
	"whymem/internal/limit"
	"whymem/internal/record"
	"whymem/internal/units"
)

const (
	// noise is what an account moves by with a few samples more or less, and a smaller rise than smallestRise is not
	// extrapolated.
	noise, smallestRise = 1 * units.MiB, 4 * units.MiB
)

// hasRate reports whether a finding of a wanted kind of memory grows. Only what the report calls growth is extrapolated, so
// that the two cannot disagree.
func (o *observer) hasRate(isWanted func(report.Memory) bool) bool {
	return slices.ContainsFunc(o.report.Findings, func(finding report.Finding) bool {
		return finding.GoesOn() && !finding.IsOnGPU() && isWanted(finding.Traits.Memory)
	})
}

func (o *observer) leaks() bool {
	return o.hasRate(func(memory report.Memory) bool { return memory != report.FilePages && memory != report.CopiedPages })
}

func (o *observer) has(wanted report.Memory) bool {
	return o.hasRate(func(memory report.Memory) bool { return memory == wanted })
}

// rise judges a series between start-up and teardown, and returns the last sample that it judged. Workers count only
// while all of them run: between epochs their memory falls to nothing.
func (o *observer) rise(series ledger.Series, inWorkers bool) (growth Growth, last int, isRising bool) {
	timeline := o.report.Timeline()
	var times, values []float64
	for at, time := range o.Times {
		isFull := len(o.pools) > 0 && o.running[at] >= float64(o.pools[0].size*o.pools[0].parents)
		if time >= timeline.JudgedFrom && time <= timeline.JudgedTo && (isFull || !inWorkers) {
			times, values = append(times, time), append(values, series[at])
		}
	}
	t := trend.Of(times, values, 0, noise)
	if !t.Ongoing || t.Growth < smallestRise {
		return Growth{}, 0, false
	}
	growth = Growth{PerSecond: Range(t.Outlook.Rate), Room: exactly(math.Inf(1)), Seen: t.Growth, InWorkers: inWorkers}
	if t.Outlook.Shape != trend.Lasting {
		growth.Room, growth.IsUnsettled = Range(t.Outlook.Room), t.Outlook.Shape == trend.Slowing
	}
	return growth, o.Index(times[t.Last]), true
}

func (o *observer) isOfWorkers(account *ledger.Account) bool {
	return slices.ContainsFunc(o.pools, func(p *pool) bool { return p.SpawnGroup == account.Group })
}

// unbounded is the memory that can rise without end, in the workers or else in the rest of the job.
func (o *observer) unbounded(counts limit.Measure, inWorkers bool) ledger.Series {
	switch counts {
	case limit.TmpfsFiles:
		if inWorkers {
			return o.NewSeries()
		}
		return o.inDevShm()
	case limit.Anonymous:
		return o.sumOver(inWorkers, func(_ int, u record.Usage) float64 { return float64(u.Anon) })
	case limit.SummedRSS:
		return o.sumOver(inWorkers, func(_ int, u record.Usage) float64 { return float64(u.Anon + u.Shmem) })
	default:
		return o.Sum(slices.DeleteFunc(slices.Clone(o.Accounts), func(account *ledger.Account) bool {
			return account.Kind.Reclaimable() || account.Kind == ledger.Copied || o.isOfWorkers(account) != inWorkers
		}))
	}
}

// carriedOn is the part of the unbounded memory that the report's own forecast is of.
func (o *observer) carriedOn(counts limit.Measure, inWorkers bool) ledger.Series {
	series, timeline := o.unbounded(counts, inWorkers), o.report.Timeline()
	if len(o.pools) == 0 && !inWorkers && counts != limit.TmpfsFiles && timeline.Growing != nil {
		return timeline.Growing
	}
	if largest := o.report.Host.Largest; largest != nil && largest.Traits.IsOfPeaks {
		if !inWorkers && counts != limit.TmpfsFiles {
			series.Add(o.Burst)
		}
		series = series.Ceiling(o.Index(timeline.JudgedFrom))
	}
	return series
}

func (o *observer) growths(counts limit.Measure) (growths []Growth) {
	for _, inWorkers := range []bool{false, true} {
		if growth, _, isRising := o.rise(o.carriedOn(counts, inWorkers), inWorkers); isRising && o.leaks() {
			growths = append(growths, growth)
		}
	}
	if counts.CountsCopies() {
		growths = append(growths, o.forkCopyGrowth()...)
	}
	if counts.CountsFiles() {
		growths = append(growths, o.mappedFileGrowth(counts)...)
	}
	return growths
}

// forkCopyGrowth ends when the forks have their own copy of all that they inherited. RSS counts that from the start.
func (o *observer) forkCopyGrowth() []Growth {
	copies := o.Sum(o.Select(ledger.Copied))
	growth, last, isRising := o.rise(copies, len(o.pools) > 0)
	if !isRising || !o.has(report.CopiedPages) {
		return nil
	}
	var inherited float64
	for _, usage := range o.Samples[last].Processes {
		inherited += float64(usage.Inherited)
	}
	growth.Room, growth.IsUnsettled = exactly(max(inherited-copies[last:].Peak(), 0)), false
	return []Growth{growth}
}

// stillRead returns the mapped files whose pages were still coming in.
func (o *observer) stillRead() []*ledger.Account {
	return slices.DeleteFunc(o.Select(ledger.DataFiles), func(account *ledger.Account) bool {
		_, _, isRising := o.rise(account.Summed, len(o.pools) > 0)
		return !isRising || !o.has(report.FilePages)
	})
}

// mappedFileGrowth ends when the mapped files are resident: once in real use, and once for each worker in summed RSS.
func (o *observer) mappedFileGrowth(counts limit.Measure) (growths []Growth) {
	for _, account := range o.stillRead() {
		size, resident, inWorkers := float64(o.dataSize(account.Path, account.Name)), account.Bytes, false
		if counts == limit.SummedRSS && len(o.pools) > 0 {
			size, resident, inWorkers = size*float64(o.pools[0].size*o.pools[0].parents), account.Summed, true
		}
		if growth, _, isRising := o.rise(resident, inWorkers); isRising {
			growth.Room, growth.IsUnsettled = exactly(max(size-resident.Peak(), 0)), false
			growths = append(growths, growth)
		}
	}
	return growths
}

func (o *observer) unsized() (patterns []string) {
	for _, account := range o.stillRead() {
		if o.dataSize(account.Path, account.Name) == 0 {
			patterns = append(patterns, account.Name)
		}
	}
	return patterns
}

func (o *observer) unconfirmedRate() (perSecond float64) {
	for _, inWorkers := range []bool{false, true} {
		if growth, _, isRising := o.rise(o.unbounded(limit.PSS, inWorkers), inWorkers); isRising && len(o.report.Findings) == 0 {
			perSecond += growth.PerSecond.Likely
		}
	}
	return perSecond
}
