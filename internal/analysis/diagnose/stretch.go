package diagnose

import (
	"slices"

	"whymem/internal/analysis/engine"
	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/report"
	"whymem/internal/analysis/rules"
	"whymem/internal/analysis/trend"
	"whymem/internal/record"
)

const (
	// The same work is done again and again in a stretch, so far less than a whole job's least finding stands out.
	smallestCreep = trend.Noise
	// Beside the largest finding, one under this share of it is sampling error or its overhead.
	minorShare = 0.1
	// Fewer samples cannot show three separate rises.
	minStretchSamples = 8
)

// Between judges the growth between two times alone. Peaks, and the pages of mapped files, are no part of that.
func Between(recording *record.Recording, from, to float64) report.Stretch {
	l := ledger.Build(cutTo(*recording, from, to))
	first, _ := slices.BinarySearch(l.Times, from)
	if len(l.Times)-first < minStretchSamples {
		return report.Stretch{Drift: report.Unseen}
	}
	window := engine.Window{First: first, Last: len(l.Times) - 1, Clock: stepClock(l, first), Threshold: smallestCreep, IsRepeatedWork: true}
	p := judge(l, window)
	if !p.CanJudge() {
		return report.Stretch{Drift: report.Unseen}
	}
	engine.Run(p, rules.All, engine.Devices)
	stretch := report.Stretch{Drift: report.Creeping, Findings: growthAmong(p.Outcome().Findings)}
	for _, finding := range stretch.Findings {
		stretch.Bytes += finding.Bytes
	}
	total := l.Unreclaimable()
	early, late := risesByThirds(p.Clock[first:], total[first:])
	switch t := p.TrendOf(total); {
	case stretch.Bytes >= trend.SmallestFinding:
		stretch.Drift = report.Growing
	case len(stretch.Findings) > 0:
	case t.Ongoing && t.Steady && t.Growth >= smallestCreep:
		stretch.Bytes = int64(t.Growth) // the kernel's count is finer than the heap's samples
	case min(early, late) >= trend.SmallestSite:
		stretch.Bytes = int64(early + late) // too uneven for a trend, and too much for chance
	case late >= smallestCreep/3:
		stretch.Drift = report.Unsettled
	default:
		stretch.Drift = report.Level
	}
	return stretch
}

// stepClock follows the job's steps, where it marks them. Otherwise work that was held up, by its caller's pacing or by
// a busy machine, would pass for growth that has stopped.
func stepClock(l *ledger.Ledger, first int) []float64 {
	// Enough of the real time to keep the samples in order.
	const timeShare = 0.01
	clock, last := l.WithoutPauses(l.Times), len(l.Times)-1
	steps, seconds := l.Steps[last]-l.Steps[first], l.Times[last]-l.Times[first]
	var done float64
	for i := first; i <= last && steps > 0; i++ {
		done = max(done, l.Steps[i]-l.Steps[first])
		clock[i] = l.Times[first] + timeShare*(l.Times[i]-l.Times[first]) + (1-timeShare)*seconds*done/steps
	}
	return clock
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
func growthAmong(all []engine.Finding) (findings []report.Finding) {
	for _, finding := range largestFirst(all) {
		isBlamed := finding.Rate != 0
		if traits := finding.Cause.Traits; traits.Memory == report.FilePages {
			isBlamed = false
		} else if traits.SomeIsNormal {
			isBlamed = finding.Bytes >= trend.SmallestFinding
		}
		if isBlamed {
			findings = append(findings, finding.Report())
		}
	}
	for i, finding := range findings {
		isOutshone := finding.Bytes < trend.SmallestFinding && findings[0].Bytes >= trend.SmallestFinding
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
		lows[i], medians[i] = slices.Min(part), trend.Usual(clock[min(from, len(values)-1):][:len(part)], part)
	}
	return min(lows[1]-lows[0], medians[1]-medians[0]), min(lows[2]-lows[1], medians[2]-medians[1])
}
