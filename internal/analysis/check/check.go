// Package check decides whether a run passes its memory budgets. It is a pure function of the reports.
package check

import (
	"fmt"
	"slices"

	"whymem/internal/analysis/compare"
	"whymem/internal/analysis/report"
	"whymem/internal/units"
)

// Result is the answer. Its values are the exit codes of check.
type Result int

// The results.
const (
	Passes Result = iota
	Fails
	CannotJudge
)

// Tolerance is how far a run may exceed its baseline: the larger of a share of the baseline's peak and a size.
type Tolerance struct {
	Share float64
	Bytes int64
}

// DefaultTolerance is what glibc's heap and the timing of workers move a healthy job's peak by. The size is the least
// that can be a finding.
var DefaultTolerance = Tolerance{Share: 0.1, Bytes: 32 * units.MiB}

// Budget is the limits that a run must stay within. Without any of its parts, a run fails by any finding that can kill it.
type Budget struct {
	MaxPeak, MaxGrowth *int64
	Baseline           *report.Report
	Tolerance          Tolerance
}

// Check is one part of a budget, judged.
type Check struct {
	Result Result
	Says   string
}

// Judgement is the answer, with its reasons.
type Judgement struct {
	Result Result
	Checks []Check
	// Differences are the imports and calls that take more than in the baseline, if the run exceeded it.
	Differences []compare.Difference
}

// Judge compares a report with a budget. Exceeding any part fails the run, whatever else could not be judged.
func Judge(r *report.Report, budget Budget) Judgement {
	j := &Judgement{}
	j.checkEnding(r)
	if maxBytes := budget.MaxPeak; maxBytes != nil {
		j.checkPeak(r, *maxBytes, "--max-peak "+units.Bytes(*maxBytes))
	}
	if maxBytes := budget.MaxGrowth; maxBytes != nil {
		j.checkGrowth(r, *maxBytes, "--max-growth "+units.Bytes(*maxBytes))
	}
	if budget.Baseline != nil {
		j.checkBaseline(r, budget.Baseline, budget.Tolerance)
	}
	if budget.MaxPeak == nil && budget.MaxGrowth == nil && budget.Baseline == nil {
		j.checkFindings(r)
	}
	return *j
}

func (j *Judgement) add(result Result, format string, arguments ...any) {
	j.Checks = append(j.Checks, Check{result, fmt.Sprintf(format, arguments...)})
	if j.Result != Fails && result != Passes {
		j.Result = result
	}
}

// incomplete says why a report may not show the whole of a job's work, or gives "".
func incomplete(r *report.Report) string {
	switch job := r.Job; {
	case job.IsUnseen:
		return "the command only started the job, out of whymem's sight"
	case job.CutShort:
		return ""
	case job.Attached != nil && job.Attached.IsComplete && len(r.Totals) > 0:
		return "" // it was to show a part of the job, and does
	case job.End == report.Running:
		return "the job is still running"
	case job.End == report.Unknown:
		return "the recording stops before the job's end"
	case job.End == report.Signaled:
		return "the job was ended by " + job.Signal
	case job.ExitCode != nil && *job.ExitCode != 0:
		return fmt.Sprintf("the job failed with status %d", *job.ExitCode)
	case len(r.Totals) == 0:
		return "the job ended before it could be measured"
	default:
		return ""
	}
}

func (j *Judgement) checkEnding(r *report.Report) {
	if r.Job.OutOfMemory {
		j.add(Fails, "the job ran out of memory")
	} else if why := incomplete(r); why != "" {
		j.add(CannotJudge, "%s, so its figures may be too low", why)
	}
}

func (j *Judgement) checkSize(what string, bytes, maxBytes int64, budget string) {
	if bytes > maxBytes {
		j.add(Fails, "%s is %s, which is %s over %s", what, units.Bytes(bytes), units.Bytes(bytes-maxBytes), budget)
	} else {
		j.add(Passes, "%s is %s, within %s", what, units.Bytes(bytes), budget)
	}
}

func (j *Judgement) checkPeak(r *report.Report, maxBytes int64, budget string) {
	if len(r.Totals) == 0 {
		j.add(CannotJudge, "there is no peak to hold to %s", budget)
		return
	}
	j.checkSize("the peak", r.PeakBytes, maxBytes, budget)
}

const tooShort = "the run is too short to judge growth; give it 2 s or more after its imports, or 10 s under attach"

func (j *Judgement) checkGrowth(r *report.Report, maxBytes int64, budget string) {
	if r.Verdict == report.Inconclusive {
		j.add(CannotJudge, tooShort)
		return
	}
	j.checkSize("the growth", r.GrowthBytes, maxBytes, budget)
}

func (j *Judgement) checkBaseline(r, baseline *report.Report, tolerance Tolerance) {
	if why := incomplete(baseline); why != "" && !baseline.Job.OutOfMemory {
		j.add(CannotJudge, "the baseline is no measure: %s", why)
		return
	}
	before := len(j.Checks)
	allowed := max(int64(tolerance.Share*float64(baseline.PeakBytes)), tolerance.Bytes)
	describe := func(bytes int64) string {
		return fmt.Sprintf("the baseline's %s and a tolerance of %s", units.Bytes(bytes), units.Bytes(allowed))
	}
	j.checkPeak(r, baseline.PeakBytes+allowed, describe(baseline.PeakBytes))
	if baseline.Verdict != report.Inconclusive {
		j.checkGrowth(r, baseline.GrowthBytes+allowed, describe(baseline.GrowthBytes))
	}
	for _, finding := range fatalFindings(r) {
		isOld := slices.ContainsFunc(baseline.Findings, func(old report.Finding) bool { return old.Cause == finding.Cause })
		// A cause at its threshold comes and goes, so a new one must be beyond the tolerance too.
		if !isOld && finding.Bytes > allowed && baseline.Verdict != report.Inconclusive {
			j.add(Fails, "%s of %s is new since the baseline", finding.Cause, units.Bytes(finding.Bytes))
		}
	}
	if slices.ContainsFunc(j.Checks[before:], func(check Check) bool { return check.Result == Fails }) {
		differences := compare.Runs([]compare.Input{{Report: baseline}, {Report: r}}).Runs[1].Differences
		j.Differences = slices.DeleteFunc(differences, func(d compare.Difference) bool { return d.Bytes < 0 })
	}
}

// fatalFindings are the findings that can kill the job: all but the pages of mapped files, where no limit counts those.
func fatalFindings(r *report.Report) []report.Finding {
	countsFiles := r.Limit != nil && r.Limit.Counts.CountsFiles()
	return slices.DeleteFunc(slices.Clone(r.Findings), func(f report.Finding) bool {
		return f.Traits.Memory == report.FilePages && !countsFiles
	})
}

func (j *Judgement) checkFindings(r *report.Report) {
	found := fatalFindings(r)
	for _, finding := range found {
		j.add(Fails, "%s of %s can kill the job", finding.Cause, units.Bytes(finding.Bytes))
	}
	switch {
	case len(found) > 0 || r.Job.OutOfMemory:
	case r.Verdict == report.Inconclusive:
		j.add(CannotJudge, "%s, or use --max-peak", tooShort)
	case len(r.Findings) > 0:
		j.add(Passes, "only the pages of mapped files grow, and no limit here counts those")
	case r.StayedBytes > 0:
		j.add(Passes, "memory rose by %s and then stayed level, and the peak is %s", units.Bytes(r.StayedBytes), units.Bytes(r.PeakBytes))
	default:
		j.add(Passes, "nothing grows, and the peak is %s", units.Bytes(r.PeakBytes))
	}
}
