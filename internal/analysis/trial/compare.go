package trial

import (
	"slices"

	"whymem/internal/analysis/report"
	"whymem/internal/units"
)

// Outcome is what a treatment did, against the untreated job.
type Outcome string

// The outcomes.
const (
	Untreated Outcome = "untreated"
	Works     Outcome = "works"
	Partial   Outcome = "partial"  // removes much of the problem, and the rest goes on
	Lower     Outcome = "lower"    // lower beyond the spread, but too little to matter, or there was no problem
	Same      Outcome = "same"     // within the spread
	Unproven  Outcome = "unproven" // lower, but perhaps only because less work was done
	Worse     Outcome = "worse"
	Fails     Outcome = "fails"
)

const (
	// Two peaks that differ by less than this, or this share, are the same however small the spread. Both are
	// about half of the least that is a finding.
	smallestDifference = 16 * units.MiB
	differenceShare    = 0.02
	// A few runs understate the spread, so two trials must be apart by this share of it.
	spreadMargin = 0.5
	// A treatment works if it removes this share of the problem. The second share is enough if no finding is left,
	// since some of the growth was warm-up; with less the leak may only have slipped under the threshold.
	worksShare, fixedShare = 0.8, 0.5
	// Removing less than this share only delays the kill a little.
	partialShare = 1.0 / 3
	// With fewer lines of output than this, their number says nothing of how far a job got.
	minLines = 20
	// No run counts as shorter than this many seconds, so that a ratio of times is finite.
	shortestRun = 1e-3
)

// comparison is a trial compared with the untreated one.
type comparison struct {
	Trial
	outcome Outcome
	// removed is the share of the problem that the treatment removed.
	removed float64
	// timeRatio is 0 where it is unknown.
	timeRatio float64
	unequal   unequalWork
}

func compare(untreated, treated Trial) comparison {
	c := comparison{Trial: treated, outcome: Same}
	if treated.has(Failed, OutOfMemory) {
		c.outcome = Fails
		return c
	}
	c.timeRatio = timeRatio(untreated, treated)
	work, isKnown := workDone(untreated, treated)
	c.unequal = findUnequalWork(untreated, treated)
	if c.unequal.share > 0 {
		work, c.timeRatio = c.unequal.share, c.timeRatio/c.unequal.share
	}
	isFixed := untreated.hasProblem() && !treated.hasProblem()
	isLower := false
	for _, m := range measuresOf(untreated) {
		// What the run would have reached had it done as much work as the untreated one.
		atEqualWork := func(run Run) float64 { return m.of(run) + growth(run)*(1/work-1) }
		before, after := untreated.figure(m.of), treated.figure(atEqualWork)
		if isBelow(after, before, isFixed) {
			isLower = true
			c.removed = max(c.removed, min((before.median()-after.median())/m.problem, 1))
		}
	}
	if untreated.knowsGPU() && treated.knowsGPU() {
		saved := savedOnGPU(untreated, treated, work, isFixed)
		isLower = isLower || saved > 0
		// A remedy for the host or for the device is credited only with that part of the problem.
		if onHost, onGPU := foundBytes(untreated, false), foundBytes(untreated, true); onGPU > 0 {
			c.removed = (c.removed*onHost + min(saved, onGPU)) / (onHost + onGPU)
		}
	}
	survives := untreated.always(OutOfMemory) && treated.always(Finished)
	works := c.removed >= worksShare || isFixed && (c.removed >= fixedShare || survives)
	isHigher := isBelow(untreated.figure(peak), treated.figure(peak), false) || isBelowOnGPU(untreated, treated, false)
	switch {
	case wasNotMeasured(untreated, treated), c.unequal.wasTooLittle(untreated):
		c.outcome = Unproven
	case !survives && work <= 1 && isHigher:
		c.outcome = Worse
	case !isLower && !survives:
	case works && untreated.hasProblem():
		c.outcome = Works
	case !isKnown:
		c.outcome = Unproven
	case survives || c.removed >= partialShare && untreated.hasProblem():
		c.outcome = Partial
	default:
		c.outcome = Lower
	}
	return c
}

// measure is a figure to judge by, and how much of it the problem is.
type measure struct {
	of      func(Run) float64
	problem float64
}

// measuresOf gives peaks only. A remedy that gives memory back now and then lowers the growth of the floor, and the
// job is killed all the same.
func measuresOf(untreated Trial) []measure {
	problem := problemSize(untreated)
	measures := []measure{{peak, problem}, {latePeak, problem}}
	if hasMappedFiles(untreated) {
		countedAgain := max(untreated.figure(summedRSS).median()-untreated.figure(peak).median(), 0)
		measures = append(measures, measure{summedRSS, problem + countedAgain})
	}
	return measures
}

func hasMappedFiles(t Trial) bool {
	return slices.ContainsFunc(t.findings(), func(f report.Finding) bool { return f.Traits.Memory == report.FilePages })
}

// problemSize is the host's growth, or its findings if they are more, as spikes and level garbage are.
func problemSize(untreated Trial) float64 {
	return max(foundBytes(untreated, false), untreated.figure(growth).median(), smallestDifference)
}

// foundBytes is the size of the findings on the host, or on the devices.
func foundBytes(t Trial, onGPU bool) float64 {
	return t.figure(func(run Run) (found float64) {
		for _, finding := range run.Findings {
			if finding.IsOnGPU() == onGPU && (!finding.Traits.IsCapacity || len(run.Findings) == 1) {
				found += float64(finding.Bytes)
			}
		}
		return found
	}).median()
}

func isBelowOnGPU(low, high Trial, isConfirmed bool) bool {
	return low.knowsGPU() && high.knowsGPU() && isBelow(low.figure(gpuPeak), high.figure(gpuPeak), isConfirmed)
}

// savedOnGPU is by how much the peak on the devices fell beyond the spread, less what the work not done would have added.
func savedOnGPU(untreated, treated Trial, work float64, isFixed bool) float64 {
	if !isBelowOnGPU(treated, untreated, isFixed) {
		return 0
	}
	return max(untreated.figure(gpuPeak).median()-treated.figure(gpuPeak).median()-foundBytes(treated, true)*(1/work-1), 0)
}

func minDifference(level float64) float64 { return max(smallestDifference, differenceShare*level) }

// isBelow is true if every run of one figure is clearly under every run of the other. Where the diagnosis agrees,
// that is evidence of its own, and no margin for the spread is needed.
func isBelow(low, high figure, isConfirmed bool) bool {
	gap := high.min() - low.max()
	return gap > minDifference(high.min()) && (isConfirmed || gap > spreadMargin*max(low.spread(), high.spread()))
}

// wasNotMeasured is true of a run that was over at once. A remedy does not do that; a job that finds its work
// already done does. A variant may well be that fast, but has then not shown that its growth is gone.
func wasNotMeasured(untreated, treated Trial) bool {
	return slices.ContainsFunc(treated.Runs, func(run Run) bool {
		isBrief := run.Verdict == report.Inconclusive && run.Seconds < untreated.figure(seconds).min()/2
		return run.PeakBytes == 0 || isBrief && (treated.Variant == "" || untreated.hasProblem())
	})
}

// workDone is how far the treated job got, as a share of how far the untreated one did. It is 1 where that is unknown.
func workDone(untreated, treated Trial) (share float64, isKnown bool) {
	if treated.always(Finished) {
		return 1, true
	}
	if share := stepsDone(untreated, treated); share > 0 {
		return share, true
	}
	// A job may print by the clock, so its output can show that it got less far, but never that it got as far.
	if printed := untreated.figure(lines).median(); printed >= minLines && treated.Variant == "" {
		return min(max(treated.figure(lines).median(), 1)/printed, 1), false
	}
	return 1, false
}

// stepsDone is 0 without step marks.
func stepsDone(untreated, treated Trial) float64 {
	if marked := untreated.figure(steps).median(); marked > 0 {
		return treated.figure(steps).median() / marked
	}
	return 0
}

// timeRatio is the time for the same work, or 0.
func timeRatio(untreated, treated Trial) float64 {
	untreated = withoutFirstRun(untreated)
	ratio := treated.figure(seconds).median() / max(untreated.figure(seconds).median(), shortestRun)
	if untreated.always(Finished) && treated.always(Finished) {
		return ratio
	}
	if share := stepsDone(untreated, treated); share > 0 {
		return ratio / share
	}
	return 0
}

// withoutFirstRun leaves out the very first run where there are others: it alone may have read its files from the disk.
func withoutFirstRun(untreated Trial) Trial {
	if len(untreated.Runs) > 1 {
		untreated.Runs = untreated.Runs[1:]
	}
	return untreated
}
