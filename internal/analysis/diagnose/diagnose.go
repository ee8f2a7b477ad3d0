// Package diagnose makes the report of a recording: it chooses the window to judge, has the engine run the rules, and
// describes the job around their findings. It is a pure function, so a recording replays as a test, and an old one
// gains from new rules.
package diagnose

import (
	"cmp"
	"math"
	"slices"
	"sync"

	"whymem/internal/analysis/cuda"
	"whymem/internal/analysis/ending"
	"whymem/internal/analysis/engine"
	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/report"
	"whymem/internal/analysis/rules"
	"whymem/internal/analysis/trend"
	"whymem/internal/limit"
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
		}
	}
	switch {
	case host.Largest != nil || d.Job.Death.OfMemory:
		host.Verdict = report.Problem
	case d.CanJudge() || r.Notebook != nil:
		host.Verdict = report.Healthy
	default:
		host.Verdict = report.Inconclusive
	}
	r.Verdict, r.Limit = host.Verdict, d.nearestLimit()
	if len(r.Findings) > 0 {
		r.Verdict = report.Problem
	}
	relief := d.FirstAction(record.Relieved)
	host.HasSamples = len(d.Times) > 0
	host.IsSaved = relief != nil && r.Limit != nil && d.Last == d.Index(relief.Time)
}

// nearestLimit is the limit that was reached, or else the one that the growth would reach first, or else the one with the
// least room. /dev/shm counts only when it is the job that fills it.
func (d *diagnosis) nearestLimit() *report.Limit {
	if reached := d.Job.Death.Reached(); reached != nil {
		return &report.Limit{Limit: *reached, UsedBytes: int64(d.Usage(reached.Counts).Peak())}
	}
	var nearest *report.Limit
	soonest, tightest := math.Inf(1), math.Inf(1)
	fillsShm := slices.ContainsFunc(d.report.Findings, func(f report.Finding) bool { return f.Traits.Memory == report.SharedPages })
	for _, applied := range d.Header.Limits {
		if len(d.Times) == 0 || (applied.Kind == limit.SharedMemory && !fillsShm) {
			continue
		}
		usage := d.Usage(applied.Counts)
		candidate, t := &report.Limit{Limit: applied, UsedBytes: int64(usage.Peak())}, d.TrendOf(usage)
		// It is the peaks that reach a limit, and not the floor.
		room := max(d.Headroom(applied, usage, slices.Index(usage, usage.Peak())), 0)
		if d.report.Host.BytesPerSecond > 0 && t.Ongoing && t.Growth >= trend.SmallestFinding/2 {
			if left := room / t.Rate; left < soonest {
				soonest, nearest = left, candidate
				candidate.SecondsLeft = new(report.WholeSecondsLeft(left, candidate.UsedBytes >= applied.Bytes))
			}
		} else if math.IsInf(soonest, 1) && room < tightest && applied.Kind != limit.SharedMemory {
			tightest, nearest = room, candidate
		}
	}
	return nearest
}
