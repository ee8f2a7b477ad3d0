package diagnose

import (
	"math"
	"slices"

	"whymem/internal/analysis/ledger"
	"whymem/internal/limit"
)

// usageOf is the job's memory as a limit counts it.
func usageOf(l *ledger.Ledger, applied limit.Limit) ledger.Series {
	var series ledger.Series
	switch applied.Counts {
	case limit.SummedRSS:
		series = slices.Clone(l.SummedRSS)
	case limit.Anonymous:
		series = slices.Clone(l.SummedAnon)
	case limit.PSS:
		series = slices.Clone(l.Total)
	case limit.AnonymousOnce:
		series = l.Unreclaimable()
		series.AddScaled(l.Sum(l.Select(ledger.Shared)), -1)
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

func (a *analysis) usage(applied limit.Limit) ledger.Series { return usageOf(a.Ledger, applied) }

// headroomOf is what was left of a limit at a sample, after what others had taken of it.
func headroomOf(l *ledger.Ledger, applied limit.Limit, usage ledger.Series, at int) float64 {
	left, sample := float64(applied.Bytes)-usage[at], l.Samples[at]
	switch {
	case applied.Kind == limit.RAM && sample.Available > 0:
		return min(left, float64(sample.Available))
	case isCgroupLimit(applied) && sample.Charged > 0:
		return min(left, float64(applied.Bytes-sample.Charged+sample.Reclaimable))
	default:
		return left
	}
}

func (a *analysis) limitCounting(measures ...limit.Measure) *limit.Limit {
	for _, applied := range a.Header.Limits {
		if slices.Contains(measures, applied.Counts) {
			return &applied
		}
	}
	return nil
}

// nearestLimit is the limit that was met, or else the one that the growth would meet first, or else the one with the
// least room. /dev/shm counts only when it is the job that fills it.
func (a *analysis) nearestLimit() *Limit {
	if met := a.death.limit; met != nil {
		return &Limit{Limit: *met, UsedBytes: int64(a.usage(*met).Peak())}
	}
	var nearest *Limit
	soonest, tightest := math.Inf(1), math.Inf(1)
	fillsShm := slices.ContainsFunc(a.report.Findings, func(f Finding) bool { return f.Cause == sharedMemory.Name })
	for _, applied := range a.Header.Limits {
		if len(a.Times) == 0 || (applied.Kind == limit.SharedMemory && !fillsShm) {
			continue
		}
		usage := a.usage(applied)
		candidate, t := &Limit{Limit: applied, UsedBytes: int64(usage.Peak())}, a.trendOf(usage)
		// It is the peaks that meet a limit, and not the floor.
		room := max(headroomOf(a.Ledger, applied, usage, slices.Index(usage, usage.Peak())), 0)
		if a.isGrowing() && t.Ongoing && t.Growth >= smallestFinding/2 {
			if left := room / t.Rate; left < soonest {
				soonest, nearest = left, candidate
				candidate.SecondsLeft = new(WholeSecondsLeft(left, candidate.UsedBytes >= applied.Bytes))
			}
		} else if math.IsInf(soonest, 1) && room < tightest && applied.Kind != limit.SharedMemory {
			tightest, nearest = room, candidate
		}
	}
	return nearest
}

// noteLimits explains a limit that the job came to, where that is not as simple as a kill.
func (a *analysis) noteLimits() {
	for _, applied := range a.Header.Limits {
		if len(a.Times) == 0 {
			return
		}
		share := a.usage(applied).Peak() / float64(applied.Bytes)
		switch {
		case applied.Kind == limit.High && share >= 1-nearLimitShare:
			a.note("the job reached %s, where the kernel slows it down and does not kill it", applied.Phrase())
		case applied.IsAssumed && share > 1:
			a.note("as Slurm's polling counts, the job was above %s; whymem could not see that this cluster kills by that", applied.Phrase())
		case applied.Counts == limit.Charged && share >= 1-nearLimitShare:
			a.note("%s counts the page cache too, from Slurm 23.11, unless JobAcctGatherParams has no_file_cache", applied.Phrase())
		}
	}
}

// WholeSecondsLeft rounds a forecast. Only a limit that has been reached is 0 s away.
func WholeSecondsLeft(seconds float64, isReached bool) float64 {
	if isReached {
		return 0
	}
	return max(math.Round(seconds), 1)
}

func (a *analysis) isGrowing() bool {
	return slices.ContainsFunc(a.report.Findings, func(f Finding) bool { return f.BytesPerSecond > 0 })
}

func isCgroupLimit(applied limit.Limit) bool {
	return applied.Counts == limit.Unreclaimable && (applied.Kind == limit.Cgroup || applied.Kind == limit.Slurm)
}
