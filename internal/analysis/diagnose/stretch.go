package diagnose

import (
	"cmp"
	"slices"

	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/trend"
	"whymem/internal/record"
)

// Drift is what memory did in a stretch of a run.
type Drift string

// The drifts, from best to worst.
const (
	Unseen Drift = "unseen" // too few samples to tell
	Level  Drift = "level"
	// Unsettled memory rose late in the stretch, but not as a leak does. A longer stretch would tell more.
	Unsettled Drift = "unsettled"
	// Creeping is growth that goes on, and is still too small for a heap census.
	Creeping Drift = "creeping"
	Growing  Drift = "growing"
)

const (
	// The same work is done again and again in a stretch, so far less than a whole job's least finding stands out.
	smallestCreep = noise
	// Beside the largest finding, one under this share of it is sampling error or its overhead.
	minorShare = 0.1
	// Fewer samples cannot show three separate rises.
	fewestInStretch = 8
)

// Stretch is the diagnosis of a part of a run in which the job repeats the same work.
type Stretch struct {
	Drift    Drift
	Bytes    int64
	Findings []Finding
}

// Between judges the growth between two times alone. Peaks, and the pages of mapped files, are no part of that.
func Between(recording *record.Recording, from, to float64) Stretch {
	l := ledger.Build(cutTo(*recording, from, to))
	first, _ := slices.BinarySearch(l.Times, from)
	if len(l.Times)-first < fewestInStretch {
		return Stretch{Drift: Unseen}
	}
	a := newAnalysis(l, death{}, first)
	a.isStretch, a.threshold, a.last = true, smallestCreep, len(l.Times)-1
	if !a.canJudge() {
		return Stretch{Drift: Unseen}
	}
	a.countInSteps()
	a.applyRules()
	a.concludeGPUs()
	stretch := Stretch{Drift: Creeping, Findings: growthAmong(a.report.Findings)}
	for _, finding := range stretch.Findings {
		stretch.Bytes += finding.Bytes
	}
	total := a.Unreclaimable()
	early, late := risesByThirds(a.clock[first:], total[first:])
	switch t := a.trendOf(total); {
	case stretch.Bytes >= smallestFinding:
		stretch.Drift = Growing
	case len(stretch.Findings) > 0:
	case t.Ongoing && t.Steady && t.Growth >= smallestCreep:
		stretch.Bytes = int64(t.Growth) // the kernel's count is finer than the heap's samples
	case min(early, late) >= smallestJudgedSite:
		stretch.Bytes = int64(early + late) // too uneven for a trend, and too much for chance
	case late >= smallestCreep/3:
		stretch.Drift = Unsettled
	default:
		stretch.Drift = Level
	}
	return stretch
}

// countInSteps makes the clock follow the job's steps, where it marks them. Otherwise work that was held up, by its
// caller's pacing or by a busy machine, would pass for growth that has stopped.
func (a *analysis) countInSteps() {
	// Enough of the real time to keep the samples in order.
	const timeShare = 0.01
	steps := a.Steps[a.last] - a.Steps[a.first]
	if steps <= 0 {
		return
	}
	var done float64
	for i := a.first; i <= a.last; i++ {
		done = max(done, a.Steps[i]-a.Steps[a.first])
		a.clock[i] = a.Times[a.first] + timeShare*(a.Times[i]-a.Times[a.first]) + (1-timeShare)*a.judgedSeconds()*done/steps
	}
}

// cutTo drops what came after a stretch. The host's samples build on the earlier ones, but the GPUs' do not.
func cutTo(r record.Recording, from, to float64) *record.Recording {
	r.Samples = timedIn(r.Samples, 0, to, func(sample record.Sample) float64 { return sample.Time })
	r.GPU.Samples = timedIn(r.GPU.Samples, from, to, func(sample record.GPUSample) float64 { return sample.Time })
	r.GPU.Torch = timedIn(r.GPU.Torch, from, to, func(sample record.TorchSample) float64 { return sample.Time })
	r.LastTick, r.End = record.Tick{}, nil
	return &r
}

func timedIn[T any](list []T, from, to float64, timeOf func(T) float64) []T {
	return slices.DeleteFunc(slices.Clone(list), func(item T) bool { return timeOf(item) < from || timeOf(item) > to })
}

// growthAmong keeps the findings that repeated work can be blamed for, largest first.
func growthAmong(findings []Finding) []Finding {
	findings = slices.DeleteFunc(findings, func(f Finding) bool {
		switch f.Cause {
		case fileCache.Name:
			return true
		case gcCycles.Name, allocatorSlack.Name, forkCow.Name:
			return f.Bytes < smallestFinding // healthy code has some of each
		default:
			return f.BytesPerSecond == 0
		}
	})
	slices.SortStableFunc(findings, func(a, b Finding) int { return cmp.Compare(b.Bytes, a.Bytes) })
	for i, finding := range findings {
		isOutshone := finding.Bytes < smallestFinding && findings[0].Bytes >= smallestFinding
		if isOutshone || float64(finding.Bytes) < minorShare*float64(findings[0].Bytes) {
			return findings[:i]
		}
	}
	return findings
}

// risesByThirds returns how far the middle third of a series lies above the first, and the last above that.
func risesByThirds(clock, values []float64) (early, late float64) {
	var lows, medians [3]float64
	start, third := clock[0], (clock[len(clock)-1]-clock[0])/3
	for i := range lows {
		from, _ := slices.BinarySearch(clock, start+third*float64(i))
		to, _ := slices.BinarySearch(clock, start+third*float64(i+1))
		part := values[min(from, len(values)-1):min(to+1, len(values))]
		lows[i], medians[i] = slices.Min(part), trend.Median(part)
	}
	return min(lows[1]-lows[0], medians[1]-medians[0]), min(lows[2]-lows[1], medians[2]-medians[1])
}
