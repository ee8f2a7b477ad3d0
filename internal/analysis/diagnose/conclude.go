package diagnose

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"whymem/internal/analysis/ledger"
	"whymem/internal/record"
	"whymem/internal/units"
)

// timelinePoints is enough for a chart in a terminal or a small plot.
const timelinePoints = 120

// conclude adds what depends on all the findings: the verdict, the limit and the headline.
func (a *analysis) conclude() {
	r := a.report
	if a.canJudge() && r.Notebook == nil {
		a.findSpike()
		a.noteWaste()
	}
	a.findOverCapacity()
	slices.SortStableFunc(r.Findings, func(a, b Finding) int { return cmp.Compare(b.Bytes, a.Bytes) })
	switch {
	case len(r.Findings) > 0 || a.death.ofMemory:
		r.Verdict = Problem
	case a.canJudge() || r.Notebook != nil:
		r.Verdict = Healthy
	default:
		r.Verdict = Inconclusive
	}
	r.GrowthBytes, r.Limit = int64(max(a.growth, 0)), a.nearestLimit()
	a.describePeaks()
	a.describeFootprint()
	a.describeMarks()
	a.describeCensuses()
	a.noteTreatment()
	a.warn()
	r.Headline = a.headline()
	if a.death.sentence != "" && !a.death.ofMemory {
		r.Notes = slices.Insert(r.Notes, 0, a.death.sentence)
	}
	a.concludeGPUs()
	a.concludeUnseen()
	a.describeRank()
}

func (a *analysis) describePeaks() {
	r := a.report
	r.Timeline = []Point{}
	hasLimit := slices.ContainsFunc(a.Header.Limits, isCgroupLimit)
	for i, time := range a.Times {
		bytes := int64(a.Total[i] + a.Burst[i])
		r.PeakBytes, r.PeakRSSBytes = max(r.PeakBytes, bytes), max(r.PeakRSSBytes, int64(a.SummedRSS[i]+a.Burst[i]))
		// Without a limit the cgroup is usually the whole login session's, and says nothing of the job.
		if charged := a.Samples[i].Charged; hasLimit && charged > 0 && (r.PeakChargedBytes == nil || charged > *r.PeakChargedBytes) {
			r.PeakChargedBytes = &charged
		}
		r.Timeline = withPoint(r.Timeline, Point{time, bytes}, a.Duration())
	}
}

// withPoint adds a point to the timeline of a run of some length, or raises the last point if that is close.
func withPoint(timeline []Point, point Point, duration float64) []Point {
	if last := len(timeline) - 1; last >= 0 && point.Seconds-timeline[last].Seconds < duration/timelinePoints {
		timeline[last].Bytes = max(timeline[last].Bytes, point.Bytes)
		return timeline
	}
	return append(timeline, point)
}

// describeMarks gives the growth by the steps and phases that the job marked.
func (a *analysis) describeMarks() {
	r := a.report
	r.Phases = []Part{}
	if slices.ContainsFunc(a.Accounts, func(account *ledger.Account) bool { return account.Phase != "" }) {
		for _, name := range ranked(a.phases) {
			if a.phases[name] >= smallestPart {
				r.Phases = append(r.Phases, Part{Name: cmp.Or(name, "(outside any phase)"), Bytes: int64(a.phases[name])})
			}
		}
	}
	count := int64(a.Steps.Peak())
	if a.End != nil {
		count = max(count, a.End.Steps)
	}
	if count == 0 {
		return
	}
	steps := a.trendWithin(a.Steps, 0)
	r.Steps = &Steps{Count: count}
	if steps.Rate == 0 {
		return
	}
	for i := range r.Findings {
		if finding := &r.Findings[i]; finding.BytesPerSecond > 0 {
			finding.BytesPerStep = new(math.Round(finding.BytesPerSecond / steps.Rate))
			r.Steps.BytesPerStep += *finding.BytesPerStep
		}
	}
}

// warn says what the recording lacks.
func (a *analysis) warn() {
	warn := func(when bool, text string) {
		if when && !slices.Contains(a.report.Warnings, text) {
			a.report.Warnings = append(a.report.Warnings, text)
		}
	}
	suspicion := a.ownFault()
	warn(suspicion != "", suspicion)
	for _, census := range a.Censuses {
		warn(census.Status == record.Crashed || census.Status == record.Stuck, censusFailure(census)+"; the job was not affected")
	}
	warn(a.Damaged > 0, fmt.Sprintf("the recording is damaged: %s could not be read, and this is what the rest shows", units.Bytes(a.Damaged)))
	warn(a.Truncated && a.report.Job.End != Running, "the recording's last part is cut off or damaged; this is what came before it")
	warn(a.Header.NoPagemap, "this kernel does not show which pages are resident, so mapped files have no names and sites are rough")
	if attached := a.Header.Attached; attached != nil {
		warn(attached.Hidden, hiddenWarning)
		a.noteAttachment()
	} else if a.Header.NoProbe != "" {
		a.note("the job ran without the probe (%s), so there are no lines, and the heap is not split", a.Header.NoProbe)
	}
	if a.End != nil && a.End.Left > 0 {
		a.note("%s outlived the command", units.Plural(a.End.Left, "process", "processes"))
	}
	for _, team := range a.Teams {
		for _, member := range team.Members {
			warn(member.Python != "" && !member.HasStacks, "this build of Python "+member.Python+" gives no Python lines; one with the GIL would")
			warn(member.Overflowed, "the job had more stacks or mappings than the probe holds, so some sites are rough")
		}
	}
	// A lean reader's verdict is short, and names the command that gives the full one.
	if a.Thinned.Samples > 0 && a.Room != record.Lean {
		a.note("the recording is so large that %s of its older samples were left out; its floors and peaks are kept", units.Count(int64(a.Thinned.Samples)))
	}
	const usualInterval = 256 * units.KiB
	if coarsest := a.coarsestInterval(); coarsest > usualInterval {
		a.note("the heap was so large that it was sampled more thinly, once in %s", units.Bytes(coarsest))
	}
}

func (a *analysis) headline() string {
	r := a.report
	var rate float64
	for _, finding := range r.Findings {
		rate += finding.BytesPerSecond
	}
	var claim string
	switch {
	case r.Notebook != nil:
		return a.notebookHeadline()
	case r.Verdict == Healthy && r.Job.Attached != nil, r.Verdict == Inconclusive && a.Departure != nil && len(a.Times) > 0:
		return a.watchedHeadline()
	case r.Verdict == Inconclusive && r.Job.End == Running:
		return fmt.Sprintf("too early to judge; the job takes %s so far", units.Bytes(r.PeakBytes))
	case r.Verdict == Inconclusive && len(a.Times) == 0:
		return "the job ended before it could be measured"
	case r.Verdict == Inconclusive:
		return fmt.Sprintf("too short to judge growth; the job took %s", units.Bytes(r.PeakBytes))
	case r.Verdict == Healthy:
		return fmt.Sprintf("healthy: no lasting growth, and a peak of %s", units.Bytes(r.PeakBytes))
	case a.death.ofMemory && rate > 0:
		return fmt.Sprintf("%s; it had been growing by %s", a.death.sentence, units.Rate(rate))
	case a.death.ofMemory:
		return a.death.sentence
	case a.wasSaved() && rate > 0:
		return fmt.Sprintf("memory grows by %s, and only whymem's relief kept it under %s", units.Rate(rate), r.Limit.Phrase())
	case r.Findings[0].Cause == overCapacity.Name:
		return r.Findings[0].Summary
	case r.Limit != nil && r.Limit.SecondsLeft != nil && r.Limit.UsedBytes >= r.Limit.Bytes:
		return fmt.Sprintf("memory grows by %s, and is already above %s", units.Rate(rate), r.Limit.Phrase())
	case r.Limit != nil && r.Limit.SecondsLeft != nil:
		return fmt.Sprintf("memory grows by %s; at this rate it meets %s in %s", units.Rate(rate), r.Limit.Phrase(), units.Duration(*r.Limit.SecondsLeft))
	case r.Findings[0].Cause == spike.Name:
		claim = "memory is level but for a spike of"
	case r.Findings[0].Cause == gcCycles.Name:
		claim = "garbage that waits for the collector takes up to"
	case r.Findings[0].Cause == fileCache.Name:
		claim = "RSS grows as mapped files are read, by"
	default:
		claim = "memory grew by"
	}
	return claim + " " + units.Bytes(r.Findings[0].Bytes)
}
