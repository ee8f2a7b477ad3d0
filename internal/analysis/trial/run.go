package trial

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"

	"whymem/internal/analysis/report"
)

// End is how a run ended, as far as that matters to a comparison.
type End string

// The ends.
const (
	Finished    End = "finished"
	CutShort    End = "cut-short" // by --for
	OutOfMemory End = "out-of-memory"
	Failed      End = "failed"
)

// Run is what one run measured. docs/fix.md describes each field.
type Run struct {
	Recording string `json:"recording"`
	Log       string `json:"log"`
	End       End    `json:"end"`
	// Failure says why a run that was out of memory or failed ended, as in "exit status 1".
	Failure      string         `json:"failure,omitempty"`
	Verdict      report.Verdict `json:"verdict"`
	PeakBytes    int64          `json:"peak_bytes"`
	PeakRSSBytes int64          `json:"peak_summed_rss_bytes"`
	GrowthBytes  int64          `json:"growth_bytes"`
	// GPUPeakBytes is on all devices together, and nil where the job used none or the driver did not say.
	GPUPeakBytes *int64 `json:"gpu_peak_bytes"`
	// Seconds is the run's time less our own pauses, which only a growing job has.
	Seconds float64 `json:"seconds"`
	Steps   int64   `json:"steps,omitempty"`
	// Load is nil unless the job is a service. Seconds is then the load's.
	Load *Load `json:"load,omitempty"`

	Headline string           `json:"-"`
	Findings []report.Finding `json:"-"`
	// Suggestions are remedies that may lower the job's level, with no finding to name them.
	Suggestions []report.Remedy `json:"-"`
	// LatePeakBytes is the peak of the second half, which shows growth that a larger peak at start-up hides.
	LatePeakBytes int64 `json:"-"`
	// WallSeconds is Seconds with our pauses.
	WallSeconds float64 `json:"-"`
	// IsUnguarded is set when it was not --limit that stopped a run that was out of memory.
	IsUnguarded bool `json:"-"`
	Output      `json:"-"`
}

// Output is what is known of a run's log.
type Output struct {
	OutputLines int64
	Tail        []string
}

const outOfGPU, refusedMemory = "out of GPU memory", "refused memory"

// allocationFailure is how Python, C++ and C report a refused allocation, as under ulimit -v. A GPU's OutOfMemoryError is not one.
var allocationFailure = regexp.MustCompile(`\b(_Array|Arrow)?MemoryError\b|std::bad_alloc|[Cc]an(not|'t) allocate memory`)

// Measure reduces a report to what trials are compared by.
func Measure(r *report.Report, output Output) Run {
	run := Run{
		Verdict: r.Verdict, Headline: r.Headline, Findings: r.Findings, Output: output,
		PeakBytes: r.PeakBytes, PeakRSSBytes: r.PeakRSSBytes, GrowthBytes: r.GrowthBytes,
		GPUPeakBytes: r.GPUPeakBytes, Suggestions: r.Suggestions,
		Seconds: withoutPauses(r.Job.DurationSeconds, r.Census.PauseSeconds), WallSeconds: r.Job.DurationSeconds,
		LatePeakBytes: peakFrom(r, r.Job.DurationSeconds/2),
	}
	if r.Steps != nil {
		run.Steps = r.Steps.Count
	}
	run.End, run.Failure = endOf(r, output)
	run.IsUnguarded = run.End == OutOfMemory && r.Job.End != report.StoppedAtLimit && run.Failure != outOfGPU
	return run
}

// withoutPauses takes off half at most: the pauses of several processes can overlap, and so add up to more than the job lost.
func withoutPauses(seconds, pauses float64) float64 { return max(seconds-pauses, seconds/2) }

// peakFrom is the peak from some time on, or of the whole run if it has no sample so late.
func peakFrom(r *report.Report, seconds float64) (peak int64) {
	for _, point := range r.Totals {
		if point.Seconds >= seconds {
			peak = max(peak, point.Bytes)
		}
	}
	return cmp.Or(peak, r.PeakBytes)
}

func endOf(r *report.Report, output Output) (End, string) {
	switch job := r.Job; {
	case job.End == report.StoppedAtLimit:
		return OutOfMemory, "stopped at the limit"
	case job.End == report.OOMKilled:
		return OutOfMemory, "killed for memory"
	case job.CutShort:
		return CutShort, ""
	case job.ExitCode != nil && *job.ExitCode == 0:
		return Finished, ""
	case job.OutOfMemory:
		return OutOfMemory, "killed for memory"
	case r.RanOutOfGPU():
		return OutOfMemory, outOfGPU
	case slices.ContainsFunc(output.Tail, allocationFailure.MatchString):
		return OutOfMemory, refusedMemory
	case job.ExitCode != nil:
		return Failed, fmt.Sprintf("exit status %d", *job.ExitCode)
	case job.Signal != "":
		return Failed, "ended by " + job.Signal
	default:
		return Failed, "its recording has no end"
	}
}
