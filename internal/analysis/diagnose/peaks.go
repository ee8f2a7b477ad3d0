package diagnose

import (
	"slices"

	"whymem/internal/analysis/peak"
	"whymem/internal/analysis/report"
	"whymem/internal/limit"
)

// timelinePoints is enough for a chart in a terminal or a small plot.
const timelinePoints = 120

func (d *diagnosis) describePeaks() {
	r := d.report
	r.Totals = []report.Point{}
	hasLimit := slices.ContainsFunc(d.Header.Limits, limit.Limit.IsOfCgroup)
	for i, time := range d.Times {
		bytes := int64(d.Total[i] + d.Burst[i])
		r.PeakBytes, r.PeakRSSBytes = max(r.PeakBytes, bytes), max(r.PeakRSSBytes, int64(d.SummedRSS[i]+d.Burst[i]))
		// Without a limit the cgroup is usually the whole login session's, and says nothing of the job.
		if charged := d.Samples[i].Charged; hasLimit && charged > 0 && (r.PeakChargedBytes == nil || charged > *r.PeakChargedBytes) {
			r.PeakChargedBytes = &charged
		}
		r.Totals = withPoint(r.Totals, report.Point{Seconds: time, Bytes: bytes}, d.Duration())
	}
}

// explainPeak adds its remedies to those that `fix` tries, unless a finding has better ones.
func (d *diagnosis) explainPeak() {
	r := d.report
	var worthTrying []report.Remedy
	r.Peak, worthTrying = peak.Describe(d.Pass)
	for _, saving := range r.Peak.Advice {
		if saving.ID != nil {
			worthTrying = append(worthTrying, saving.Remedy)
		}
	}
	if len(r.Findings) == 0 {
		r.Suggestions = append(r.Suggestions, worthTrying...)
	}
}

// withPoint adds a point to the timeline of a run of some length, or raises the last point if that is close.
func withPoint(timeline []report.Point, point report.Point, duration float64) []report.Point {
	if last := len(timeline) - 1; last >= 0 && point.Seconds-timeline[last].Seconds < duration/timelinePoints {
		timeline[last].Bytes = max(timeline[last].Bytes, point.Bytes)
		return timeline
	}
	return append(timeline, point)
}
