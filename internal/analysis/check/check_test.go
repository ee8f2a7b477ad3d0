package check

import (
	"strings"
	"testing"

	"whymem/internal/analysis/report"
	"whymem/internal/analysis/rules"
	"whymem/internal/limit"
	"whymem/internal/units"
)

const mib = units.MiB

func run(peak, growth int64, changes ...func(*report.Report)) *report.Report {
	r := &report.Report{
		Job: report.Job{End: report.Exited, ExitCode: new(0)}, Verdict: report.Healthy,
		PeakBytes: peak * mib, GrowthBytes: growth * mib, Totals: []report.Point{{}},
	}
	for _, change := range changes {
		change(r)
	}
	return r
}

func finds(cause string, size int64) func(*report.Report) {
	return func(r *report.Report) {
		r.Verdict, r.Findings = report.Problem, append(r.Findings, report.Finding{Cause: cause, Traits: rules.CausesNamed(cause)[0].Traits, Bytes: size * mib})
	}
}

func brief(r *report.Report)    { r.Verdict = report.Inconclusive }
func crashed(r *report.Report)  { r.Job.ExitCode = new(1) }
func running(r *report.Report)  { r.Job.End, r.Job.ExitCode = report.Running, nil }
func unseen(r *report.Report)   { r.Verdict, r.Totals = report.Inconclusive, nil }
func cutShort(r *report.Report) { r.Job = report.Job{End: report.Signaled, CutShort: true} }
func killed(r *report.Report)   { r.Job = report.Job{End: report.OOMKilled, OutOfMemory: true} }
func polled(r *report.Report) {
	r.Limit = &report.Limit{Limit: limit.Limit{Kind: limit.Slurm, Counts: limit.SummedRSS}}
}

func TestJudge(t *testing.T) {
	none, peak, growth := Budget{}, Budget{MaxPeak: new(int64(500 * mib))}, Budget{MaxGrowth: new(int64(50 * mib))}
	like := func(baseline *report.Report) Budget { return Budget{Baseline: baseline, Tolerance: DefaultTolerance} }
	leak := finds("python-retained", 90)
	for name, c := range map[string]struct {
		report *report.Report
		budget Budget
		want   Result
		says   string
	}{
		"healthy":                        {run(400, 0), none, Passes, "nothing grows"},
		"a leak":                         {run(400, 90, leak), none, Fails, "python-retained of 90 MiB"},
		"mapped files":                   {run(400, 90, finds("file-cache", 90)), none, Passes, "no limit here counts"},
		"mapped files under Slurm":       {run(400, 90, finds("file-cache", 90), polled), none, Fails, "file-cache"},
		"too short":                      {run(400, 0, brief), none, CannotJudge, "--max-peak"},
		"too short, with a peak budget":  {run(400, 0, brief), peak, Passes, "within --max-peak 500 MiB"},
		"too short, with one for growth": {run(400, 0, brief), growth, CannotJudge, "too short"},
		"never measured":                 {run(0, 0, unseen), peak, CannotJudge, "before it could be measured"},
		"exactly the budget":             {run(500, 0), peak, Passes, "within"},
		"over the peak":                  {run(620, 0), peak, Fails, "620 MiB, which is 120 MiB over --max-peak"},
		"a leak within its budget":       {run(400, 90, leak), peak, Passes, "within"},
		"over the growth":                {run(400, 90, leak), growth, Fails, "40 MiB over --max-growth"},
		"a job that failed":              {run(400, 0, crashed), peak, CannotJudge, "status 1"},
		"failed, and over":               {run(600, 0, crashed), peak, Fails, "over --max-peak"},
		"still running":                  {run(400, 0, running), none, CannotJudge, "still running"},
		"ended by --for":                 {run(400, 0, cutShort), none, Passes, "nothing grows"},
		"killed within its budget":       {run(400, 0, killed), peak, Fails, "ran out of memory"},
		"as the baseline":                {run(1090, 20), like(run(1000, 0)), Passes, "tolerance of 100 MiB"},
		"above the baseline":             {run(1110, 0), like(run(1000, 0)), Fails, "the baseline's 1000 MiB"},
		"a small job's noise":            {run(60, 0), like(run(30, 0)), Passes, "tolerance of 32 MiB"},
		"an old leak":                    {run(400, 90, leak), like(run(400, 90, leak)), Passes, "within"},
		"growth below an early peak":     {run(400, 90, leak), like(run(400, 0)), Fails, "the growth is 90 MiB"},
		"a new cause on the GPU":         {run(400, 0, finds("gpu-retained", 900)), like(run(400, 0)), Fails, "new since the baseline"},
		"a baseline that failed":         {run(400, 0), like(run(20, 0, crashed)), CannotJudge, "the baseline is no measure"},
	} {
		judgement := Judge(c.report, c.budget)
		var said []string
		for _, check := range judgement.Checks {
			said = append(said, check.Says)
		}
		if judgement.Result != c.want || !strings.Contains(strings.Join(said, "\n"), c.says) {
			t.Errorf("%s: got %d for %q, want %d and %q", name, judgement.Result, said, c.want, c.says)
		}
	}
}
