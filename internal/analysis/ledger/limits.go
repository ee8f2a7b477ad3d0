package ledger

import (
	"slices"

	"whymem/internal/limit"
	"whymem/internal/record"
)

// Usage is the job's memory at each sample as a measure counts it, with the bursts between samples.
func (l *Ledger) Usage(counts limit.Measure) Series {
	var series Series
	switch counts {
	case limit.SummedRSS:
		series = slices.Clone(l.SummedRSS)
	case limit.Anonymous:
		series = slices.Clone(l.SummedAnon)
	case limit.PSS:
		series = slices.Clone(l.Total)
	case limit.AnonymousOnce:
		series = l.Unreclaimable()
		series.AddScaled(l.Sum(l.Select(Shared)), -1)
	case limit.Charged:
		series = l.Unreclaimable()
		for i, sample := range l.Samples {
			series[i] = max(series[i], float64(sample.Charged))
		}
	case limit.TmpfsFiles:
		series = l.NewSeries()
		for i, sample := range l.Samples {
			series[i] = float64(sample.ShmUsed)
		}
		return series
	default:
		series = l.Unreclaimable()
	}
	series.Add(l.Burst)
	return series
}

// Headroom is what was left of a limit at a sample, after what others had taken of it.
func (l *Ledger) Headroom(applied limit.Limit, usage Series, at int) float64 {
	left, sample := float64(applied.Bytes)-usage[at], l.Samples[at]
	switch {
	case applied.Kind == limit.RAM && sample.Available > 0:
		return min(left, float64(sample.Available))
	case applied.IsOfCgroup() && sample.Charged > 0:
		return min(left, float64(applied.Bytes-sample.Charged+sample.Reclaimable))
	default:
		return left
	}
}

// LimitCounting returns the first limit with one of some measures, or nil.
func (l *Ledger) LimitCounting(measures ...limit.Measure) *limit.Limit {
	for _, applied := range l.Header.Limits {
		if slices.Contains(measures, applied.Counts) {
			return &applied
		}
	}
	return nil
}

// FirstAction returns the first of a kind that --limit or --for took, or nil.
func (l *Ledger) FirstAction(kind record.ActionKind) *record.Action {
	if at := slices.IndexFunc(l.Actions, func(action record.Action) bool { return action.Did == kind }); at >= 0 {
		return new(l.Actions[at])
	}
	return nil
}
