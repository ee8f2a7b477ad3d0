package trial

import (
	"cmp"
	"slices"

	"whymem/internal/analysis/report"
)

// Load is how the load went in one run of a service. docs/fix.md describes each field.
type Load struct {
	Log      string `json:"log"`
	Attempts int    `json:"attempts"`
	// ReadySeconds is how long the service had run when the last attempt began, and Seconds how long that took.
	ReadySeconds float64 `json:"ready_seconds"`
	Seconds      float64 `json:"seconds"`

	// End is Finished, CutShort or Failed, or "" if the service ended first. Failure says why it Failed.
	End     End    `json:"-"`
	Failure string `json:"-"`
	// HasServiceEnded is set if the service ended by itself, and WasServiceIdle if the load gave it next to no work.
	HasServiceEnded, WasServiceIdle bool `json:"-"`
	// Addresses are where the service listened, in words, or "".
	Addresses string `json:"-"`
	// HasTimedOut is set if --ready-timeout ended the attempts.
	HasTimedOut bool `json:"-"`
	// HasWastedWork is set if an attempt failed although the service listened.
	HasWastedWork bool `json:"-"`
	Output        `json:"-"`
}

// MeasureService is Measure for a service. Its time and its end are the load's, unless the service failed first.
func MeasureService(r *report.Report, output Output, load Load) Run {
	run := Measure(r, output)
	run.Load, run.WallSeconds, run.Seconds = &load, load.Seconds, load.Seconds
	run.OutputLines += load.OutputLines
	if span := r.Job.Load; span != nil {
		run.Seconds = hundredths(withoutPauses(load.Seconds, span.PauseSeconds))
		run.LatePeakBytes = peakFrom(r, (span.FromSeconds+span.ToSeconds)/2)
	}
	switch {
	case run.End == OutOfMemory:
	case load.HasServiceEnded && (run.End != Finished || load.End != Finished):
		run.End, run.Failure = Failed, serviceFailure(r, run, load)
	case load.End == Failed && r.RanOutOfGPU():
		run.End, run.Failure = OutOfMemory, outOfGPU
	case load.End == Failed && slices.ContainsFunc(output.Tail, allocationFailure.MatchString):
		run.End, run.Failure, run.IsUnguarded = OutOfMemory, refusedMemory, true
	default:
		run.End, run.Failure = load.End, load.Failure
	}
	return run
}

func serviceFailure(r *report.Report, run Run, load Load) string {
	how, when := cmp.Or(r.Job.Signal, run.Failure), "during the load"
	if run.End == Finished {
		how = "exit status 0"
	}
	if load.Attempts == 0 {
		when = "before the load began"
	}
	return "the service ended " + when + ": " + how
}

// loadCaveats says what is doubtful about the load.
func loadCaveats(all []comparison) (notes []string) {
	untreated := all[0].Runs[0]
	if untreated.Load == nil {
		return nil
	}
	if untreated.Load.WasServiceIdle && untreated.Verdict != report.Problem {
		notes = append(notes, "the service was all but idle during the load; check that the load reaches it, and fails when a request does")
	}
	wasRetried := func(run Run) bool { return run.Load != nil && run.Load.HasWastedWork && run.End == Finished }
	if slices.ContainsFunc(all, func(c comparison) bool { return slices.ContainsFunc(c.Runs, wasRetried) }) {
		notes = append(notes, "the load failed at first and was run again, so the service may have done some work twice; "+
			"--ready CMD holds it back until the service is up")
	}
	return notes
}
