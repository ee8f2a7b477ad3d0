// Package diagnose makes the report of a recording: it chooses the window to judge, has the engine run the rules, and
// describes the job around their findings. It is a pure function, so a recording replays as a test, and an old one
// gains from new rules.
package diagnose

import (
	"cmp"
	"slices"
	"sync"

	"whymem/internal/analysis/cuda"
	"whymem/internal/analysis/ending"
	"whymem/internal/analysis/engine"
	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/report"
	"whymem/internal/analysis/rules"
	"whymem/internal/analysis/trend"
	"whymem/internal/record"
)

// Liveness is what the reader knows beyond the recording.
type Liveness = ending.Liveness

// diagnosis is a pass whose rules have all run, and the report that is being filled from it.
type diagnosis struct {
	*engine.Pass
	gpus *cuda.Facts
	// findings are those of the report, in its order.
	findings []engine.Finding
	report   *report.Report
}

// Diagnose returns the report of a recording, as data. view/wording adds its sentences.
func Diagnose(recording *record.Recording, liveness Liveness) *report.Report {
	l := ledger.Build(recording)
	job := ending.Describe(l, liveness)
	if len(l.Cells) > 0 && len(l.Times) > 0 {
		return diagnoseNotebook(l, job)
	}
	p := judgeRun(l, job)
	if p.CanJudge() {
		engine.Run(p, rules.All, engine.Peaks)
	}
	return conclude(p, p.Outcome().Growth, p.Outcome().Phases, nil)
}

// conclude runs the rules that every window ends with, and fills the report.
func conclude(p *engine.Pass, growth float64, phases map[string]float64, kernel *report.Notebook) *report.Report {
	engine.Run(p, rules.All, engine.Capacity)
	engine.Run(p, rules.All, engine.Devices)
	outcome := p.Outcome()
	r := &report.Report{
		Schema: report.Schema, Job: p.Job, Notebook: kernel, GrowthBytes: int64(max(growth, 0)), UnexplainedBytes: int64(outcome.Unexplained),
		Findings: []report.Finding{}, RuleNotes: outcome.Notes, Suggestions: report.OrEmpty(outcome.Suggestions),
	}
	d := &diagnosis{Pass: p, gpus: rules.GPUFacts.Of(p), findings: largestFirst(outcome.Findings), report: r}
	for _, finding := range d.findings {
		if kernel != nil && finding.OnDevices == nil {
			finding.Rate = 0 // the next cell is anybody's guess
		}
		r.Findings = append(r.Findings, finding.Report())
	}
	d.describeMarks(phases)
	d.describeVerdict()
	d.describePeaks()
	d.describeFootprint()
	d.explainPeak()
	d.describeEarlier()
	d.describeDevices()
	d.describeConditions()
	d.describeUnseen()
	d.describeRank()
	r.BuildTimeline = sync.OnceValue(d.describeTimeline)
	return r
}

func largestFirst(findings []engine.Finding) []engine.Finding {
	rank := map[bool]int{true: 1}
	return slices.SortedStableFunc(slices.Values(findings), func(a, b engine.Finding) int {
		return cmp.Or(rank[a.IsFollower]-rank[b.IsFollower], cmp.Compare(int64(b.Bytes), int64(a.Bytes)))
	})
}

func (d *diagnosis) describeVerdict() {
	r, host := d.report, &d.report.Host
	for _, finding := range r.Findings {
		if finding.IsOnGPU() {
			r.LargestOnGPU = cmp.Or(r.LargestOnGPU, &finding)
		} else {
			host.Largest, host.BytesPerSecond = cmp.Or(host.Largest, &finding), host.BytesPerSecond+finding.BytesPerSecond
			if finding.BytesPerSecond > 0 {
				host.GrownBytes += finding.Bytes
			}
		}
	}
	switch {
	case host.Largest != nil || d.Job.Death.OfMemory:
		host.Verdict = report.Problem
	case r.Notebook == nil && hasOnlyPaused(d.Pass):
		host.Verdict, host.HasPaused = report.Inconclusive, true
	case d.CanJudge() && (d.Job.Attached == nil || d.Duration() >= trend.ShortestWatched) || r.Notebook != nil:
		host.Verdict = report.Healthy
	default:
		host.Verdict = report.Inconclusive
	}
	r.Verdict, r.StayedBytes = host.Verdict, d.stayed()
	d.describeLimit()
	if len(r.Findings) > 0 {
		r.Verdict = report.Problem
	}
	relief := d.FirstAction(record.Relieved)
	host.HasSamples = len(d.Times) > 0
	host.IsSaved = relief != nil && r.Limit != nil && d.Last == d.Index(relief.Time)
}
