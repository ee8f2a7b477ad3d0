package trial

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"whymem/internal/analysis/report"
	"whymem/internal/units"
)

func median(t Trial, of func(Run) float64) string { return units.Bytes(int64(t.figure(of).median())) }

func failureHeadline(untreated Trial) string {
	at := slices.IndexFunc(untreated.Runs, func(run Run) bool { return run.End == Failed })
	switch run := untreated.Runs[at]; {
	case run.Load != nil && at > 0:
		return "when the untreated service was run again, " + run.Failure
	case run.Load != nil:
		return "nothing was tried, since " + run.Failure
	case at > 0:
		return fmt.Sprintf("the untreated job failed when it was run again (%s); fix needs a job that can be repeated",
			run.Failure)
	default:
		return fmt.Sprintf("the untreated job failed (%s), and not for memory, so nothing was tried", run.Failure)
	}
}

// failureNotes says what to do about a service that could not be loaded.
func failureNotes(untreated Trial) []string {
	switch load := untreated.Runs[len(untreated.Runs)-1].Load; {
	case load == nil:
		return nil
	case load.HasServiceEnded && load.Attempts == 0:
		return []string{"the service must start without an error, stay in the foreground, and run until fix stops it"}
	case load.HasTimedOut && load.HasWastedWork:
		return []string{"the service listened on " + load.Addresses + " and the load still failed: check the load's URL; " +
			"if the service was not ready yet, give a longer --ready-timeout"}
	case load.HasTimedOut:
		return []string{"the service listened on " + cmp.Or(load.Addresses, "no socket") + "; if it needs longer to start, give a longer --ready-timeout"}
	default:
		return nil
	}
}

func tooShortNote(run Run) string {
	if run.Load != nil {
		return fmt.Sprintf("growth shows only over some seconds, and the load took %s: make it longer", units.Duration(run.Load.Seconds))
	}
	return "growth shows only over some seconds after start-up: give the job more work, or --for more time"
}

func winnerHeadline(untreated Trial, winner comparison) string {
	name, claim := "--remedy "+winner.Name(), "works"
	if winner.Variant != "" {
		name = "your variant " + winner.Variant
	}
	switch winner.outcome {
	case Partial:
		claim = "helps, but only in part"
	case Lower:
		claim = "makes this healthy job smaller"
	}
	var proof string
	switch {
	case untreated.always(OutOfMemory) && winner.always(Finished):
		proof = "the job finishes, with a peak of " + median(winner.Trial, peak)
	case isBelowOnGPU(winner.Trial, untreated, true):
		proof = fmt.Sprintf("the peak on the GPU is %s, not %s", median(winner.Trial, gpuPeak), median(untreated, gpuPeak))
	case hasMappedFiles(untreated):
		proof = fmt.Sprintf("summed RSS peaks at %s, not %s", median(winner.Trial, summedRSS), median(untreated, summedRSS))
	case isBelow(winner.figure(peak), untreated.figure(peak), true):
		proof = fmt.Sprintf("the peak is %s, not %s", median(winner.Trial, peak), median(untreated, peak))
	default:
		proof = fmt.Sprintf("growth is %s, not %s", median(winner.Trial, growth), median(untreated, growth))
	}
	if winner.timeRatio > 0 {
		proof += fmt.Sprintf(", at %.1fx the time", winner.timeRatio)
	}
	if winner.unequal.share > 0 {
		proof += " for equal work"
	}
	return name + " " + claim + ": " + proof
}

func noRemedyHeadline(all []comparison) string {
	run := all[0].problemRun()
	causes := report.Causes(run.Findings)
	switch {
	case len(causes) == 0:
		return "the job ran out of memory, and whymem could not see why; nothing that was tried helps"
	case slices.ContainsFunc(all, func(c comparison) bool { return c.outcome == Unproven }):
		return "no remedy is proven to help"
	case slices.ContainsFunc(all, func(c comparison) bool { return len(c.Remedies) > 0 }):
		return "no remedy stops it; the code must change"
	case len(report.RemedyIDs(all[0].findings()...)) > 0:
		return "no remedy that fits can be used here"
	case run.Findings[0].Traits.IsUnexplained:
		return "no remedy was tried, since whymem could not see what kind of memory grows"
	case run.Findings[0].Traits.IsCapacity:
		return "no remedy fits: the job needs more memory than it has, or must be made smaller"
	default:
		return "no remedy fits " + strings.Join(causes, " or ") + "; the code must change"
	}
}

// caveats says what the runs leave open.
func caveats(all []comparison) (notes []string) {
	untreated, compared := all[0], filter(all[1:], func(c comparison) bool { return c.outcome != Fails })
	if len(compared) == 0 {
		return nil
	}
	switch {
	case !canRepeat(untreated.Trial):
		notes = append(notes, "the untreated job was not repeated, since it runs out of memory; --limit auto would make that safe")
	case len(untreated.Runs) == 1:
		notes = append(notes, "one run of each shows no spread, and the first may have been slowed by a cold disk cache")
	}
	if slices.ContainsFunc(compared, func(c comparison) bool { return c.timeRatio == 0 && c.has(CutShort) }) {
		notes = append(notes, "under --for the cost in time is unknown, and a job that is only slower grows less too; "+
			"call whymem.step() in its loop to compare equal work")
	}
	if hasUnevenTimes(withoutFirstRun(untreated.Trial)) || slices.ContainsFunc(compared, func(c comparison) bool { return hasUnevenTimes(c.Trial) }) {
		notes = append(notes, "equal runs took unequal times, so the ratios are rough; a quiet machine or more --runs would settle them")
	}
	if slices.ContainsFunc(compared, func(c comparison) bool { return wasNotMeasured(untreated.Trial, c.Trial) }) {
		notes = append(notes, "a run was over too soon to be measured; if the job skips work that an earlier run did, clear its output first")
	}
	return notes
}

// hasUnevenTimes is true if a trial's own runs differ by as much as would decide between two winners.
func hasUnevenTimes(t Trial) bool {
	times := t.figure(seconds)
	return t.always(Finished) && times.max() > costlyTime*times.min()
}
