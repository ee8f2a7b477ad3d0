package wording

import (
	"slices"
	"strings"
	"time"

	"whymem/internal/analysis/report"
	"whymem/internal/limit"
	"whymem/internal/units"
)

// usualInterval is the bytes between two samples of a heap, until the probe's table fills.
const usualInterval = 256 * units.KiB

// notes are what is worth knowing about the job, beyond its findings.
func notes(r *report.Report) []string {
	s, c := sentences{}, r.Conditions
	if inner := r.InnerRanks; inner != nil && inner.First != nil && !diedOfMemory(r) {
		s.add("%s", ownHeadline(r)) // the headline is about the ranks' ends
	}
	s = append(s, r.RuleNotes.Lead...)
	// One recording's account of its end knows nothing of the other ranks.
	s.addIf(!r.Job.Death.OfMemory && (r.OuterRanks == nil || r.OuterRanks.First == nil), "%s", Death(r))
	s.addTreatment(r)
	s = append(s, r.RuleNotes.Host...)
	s.addIf(r.Notebook != nil && c.LastCensus != "" && !c.LastCensus.HasResults(),
		"the last heap census did not finish, so holders are from an earlier one, or unknown")
	if r.Job.Attached != nil {
		s.addAttachment(r)
	} else {
		s.addIf(c.NoProbe != "", "the job ran without the probe (%s), so there are no lines, and the heap is not split", c.NoProbe)
	}
	if c.End != nil && c.End.Left > 0 {
		s.add("%s outlived the command", units.Plural(c.End.Left, "process", "processes"))
	}
	s.addIf(c.ThinnedSamples > 0, "the recording is so large that %s of its older samples were left out; its floors and peaks are kept",
		units.Count(int64(c.ThinnedSamples)))
	s.addIf(c.Interval > usualInterval, "the heap was so large that it was sampled more thinly, once in %s", units.Bytes(c.Interval))
	s = append(s, r.RuleNotes.Device...)
	for _, applied := range c.Limits {
		s.addLimit(applied)
	}
	s.addIf(c.Folder.Attempts > 0, "this is the latest of %d attempts; the one before began %s, and has %s",
		c.Folder.Attempts, c.Folder.PreviousStart.Local().Format(time.DateTime), c.Folder.Previous)
	return s
}

// addTreatment says what whymem did to the job, since the recording shows the job as treated.
func (s *sentences) addTreatment(r *report.Report) {
	switch c := r.Conditions; {
	case r.Job.Death.Kind == report.Stopped:
		s.add("%s", afterStop(c))
	case c.Interrupt != nil && c.Interrupt.Limit != nil:
		s.add("after %s the job came near %s, and whymem interrupted it", units.Duration(c.Interrupt.Time), c.Interrupt.Limit.Phrase())
	case c.Relief != nil && c.Relief.Limit != nil && c.NoProbe == "":
		s.add("after %s the job came near %s, and whymem had it collect and trim; without --limit it may take more",
			units.Duration(c.Relief.Time), c.Relief.Limit.Phrase())
	}
	s.addIf(len(r.Job.Remedies) > 0, "the job ran with --remedy %s", strings.Join(r.Job.Remedies, ","))
}

func (s *sentences) addAttachment(r *report.Report) {
	after := ""
	if r.Conditions.WasLeftRunning {
		after = ", and left it running"
	}
	s.add("whymem attached when the job had run for %s%s; how it grew before is unknown, and no start-up is left out",
		units.Duration(r.Job.Attached.AgeSeconds), after)
	s.addIf(!r.Job.Attached.IsInjected && !slices.ContainsFunc(r.Findings, func(f report.Finding) bool { return f.Traits.IsUnexplained }),
		"from outside the heap is one `unexplained` part; `attach --inject` or `whymem run` would split it, and give lines and holders")
	if missed := r.Job.Attached.NotEntered; len(missed) > 1 {
		s.add("the probe did not enter %d processes, such as %s", len(missed), missed[0])
	} else if len(missed) > 0 {
		s.add("the probe did not enter %s", missed[0])
	}
}

// addLimit explains a limit that the job came to, where that is not as simple as a kill.
func (s *sentences) addLimit(applied report.Limit) {
	switch share := float64(applied.UsedBytes) / float64(applied.Bytes); {
	case applied.Kind == limit.High && share >= 1-limit.NearShare:
		s.add("the job reached %s, where the kernel slows it down and does not kill it", applied.Phrase())
	case applied.IsAssumed && share > 1:
		s.add("as Slurm's polling counts, the job was above %s; whymem could not see that this cluster kills by that", applied.Phrase())
	case applied.Counts == limit.Charged && share >= 1-limit.NearShare:
		s.add("%s counts the page cache too, from Slurm 23.11, unless JobAcctGatherParams has no_file_cache", applied.Phrase())
	}
}
