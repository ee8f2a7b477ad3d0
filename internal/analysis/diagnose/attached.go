package diagnose

import (
	"fmt"
	"slices"

	"whymem/internal/analysis/ledger"
	"whymem/internal/units"
)

const hiddenWarning = "/proc gave only the counters of this job, so files have no names, what forks share is a guess, " +
	"and a limit in Slurm's variables is unknown; attach as the job's owner to see more"

// Attachment tells of a job that was already running when whymem came.
type Attachment struct {
	// AgeSeconds is how long it had run by then.
	AgeSeconds float64 `json:"age_seconds"`
	// IsComplete is set once whymem has left, because it was told to or the job had ended.
	IsComplete bool `json:"is_complete"`
}

func attachmentOf(l *ledger.Ledger) *Attachment {
	if l.Header.Attached == nil {
		return nil
	}
	return &Attachment{AgeSeconds: l.Header.Attached.Age, IsComplete: l.Departure != nil}
}

// departed says what had become of an attached job when whymem left. With no status to go by, only the kernel's count
// of OOM kills shows a death for memory: a job may well finish close to its limit.
func departed(l *ledger.Ledger) (Ending, death) {
	const noStatus = "only its parent learns its status"
	left, victims := l.Departure, victimsOf(l)
	fatal := fatalOf(victims, left.Time)
	met, isNear := limitMet(l, fatal)
	ending := Unknown
	if left.JobRuns {
		ending = Running
	}
	switch {
	case fatal != nil && !left.JobRuns:
		return OOMKilled, death{true, met, "the kernel most likely killed " + fatal.name + " for lack of memory", fatal}
	case len(victims) > 0 && isNear:
		return ending, diedAt(met, "the kernel killed "+victims[0].name+" for lack of memory")
	case len(victims) > 0:
		return ending, death{sentence: "the kernel killed a process for lack of memory while whymem watched, perhaps " + victims[0].name}
	case left.JobRuns:
		return ending, death{}
	case isNear:
		return ending, death{sentence: "the job ended close to " + met.Phrase() + ", and may have been killed for it; " + noStatus}
	default:
		return ending, death{sentence: "the job ended while whymem watched; " + noStatus}
	}
}

// watchedHeadline claims no more than the time that was watched.
func (a *analysis) watchedHeadline() string {
	watched, peak := units.Duration(a.Duration()), units.Bytes(a.report.PeakBytes)
	if a.report.Verdict == Inconclusive {
		return fmt.Sprintf("%s is too short to judge growth; the job took %s", watched, peak)
	}
	return fmt.Sprintf("healthy in the %s watched: no lasting growth, and a peak of %s", watched, peak)
}

func (a *analysis) noteAttachment() {
	after := ""
	if a.Departure != nil && a.Departure.JobRuns {
		after = ", and left it running"
	}
	a.note("whymem attached when the job had run for %s%s; what came before is unknown, and no start-up is left out",
		units.Duration(a.Header.Attached.Age), after)
	if !slices.ContainsFunc(a.report.Findings, func(f Finding) bool { return f.Cause == unexplained.Name }) {
		a.note("from outside the heap is one `unexplained` part; `whymem run` would split it, and give lines and holders")
	}
}
