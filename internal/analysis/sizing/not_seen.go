package sizing

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"whymem/internal/limit"
	"whymem/internal/scrub"
	"whymem/internal/units"
)

// Beyond this many times a run's length, its rate says more of its first phase than of the job.
const maxExtrapolation = 10

// A run this many times as long would show where slowing growth ends.
const longerRun = 4

// number matches what may differ between two runs of one job: the count of workers, a seed, a port.
var number = regexp.MustCompile(`[0-9]+`)

func withoutNumbers(command []string) string {
	return number.ReplaceAllString(strings.Join(command, "\x00"), "0")
}

// isLowerBound is true if the runs lack something that the job is sure to need.
func (s sizer) isLowerBound(enforcer Enforcer) bool {
	anyRun := func(is func(Run) bool) bool { return slices.ContainsFunc(s.runs, is) }
	isFinished := func(run Run) bool { return run.Unfinished == "" }
	hasDied := func(run Run) bool { return run.IsBroken && run.Workers == s.workers }
	isStillReading := func(run Run) bool { return len(run.Unsized) > 0 && s.seconds > run.Seconds }
	return !anyRun(isFinished) || s.isUnsettled() ||
		anyRun(hasDied) && !s.hasFinished(s.workers) ||
		s.widest.Workers == 0 && s.workers > 0 ||
		anyRun(isStillReading) && counting[enforcer].CountsFiles()
}

// isUnsettled is true if the question goes beyond the longest run, whose growth has no known end and no lasting rate.
func (s sizer) isUnsettled() bool {
	longest := slices.MaxFunc(s.runs, func(a, b Run) int { return cmp.Compare(a.Seconds, b.Seconds) })
	isUnsettled := func(growth Growth) bool { return growth.IsUnsettled }
	return s.seconds > longest.Seconds && (longest.HasReusableGrowth || slices.ContainsFunc(longest.Demands[limit.PSS].Growths, isUnsettled))
}

// notSeen lists what the runs did not show, the most serious first.
func (s sizer) notSeen(question Question, answer Answer) (lines []string) {
	add := func(when bool, format string, arguments ...any) {
		if line := fmt.Sprintf(format, arguments...); when && !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	for i, run := range s.runs {
		isFirst := slices.IndexFunc(s.runs, func(other Run) bool { return other.Unfinished == run.Unfinished }) == i
		add(isFirst && run.Unfinished != "", "the whole job: %s %s%s, so its peak is only a lower bound",
			run.Name, run.Unfinished, s.othersLike(run))
	}
	add(s.isUnsettled(), "where its growth ends: it slows, or is of freed memory, garbage or a bounded cache, so no size can be given for %s; record a run of about %s",
		units.Duration(s.seconds), units.Duration(min(longerRun*s.longest(), s.seconds)))
	lacksWorkers := s.widest.Workers == 0 && (s.workers > 0 || question.LimitBytes > 0)
	add(lacksWorkers, "any worker, so the cost of one is not known and not counted; record a run with two or more")
	command := withoutNumbers(s.widest.Command)
	if at := slices.IndexFunc(s.runs, func(run Run) bool { return withoutNumbers(run.Command) != command }); at >= 0 {
		add(true, "runs of one command: %s ran %s, but %s ran %s; all that differs is put down to the workers or the batch",
			s.widest.Name, scrub.ShellLine(s.widest.Command), s.runs[at].Name, scrub.ShellLine(s.runs[at].Command))
	}
	if at := slices.IndexFunc(s.runs, func(run Run) bool { return run.Ranks != s.widest.Ranks }); at >= 0 {
		add(true, "nodes with one number of ranks: that of %s has %d, but that of %s has %d",
			s.widest.Name, s.widest.Ranks, s.runs[at].Name, s.runs[at].Ranks)
	}
	for _, run := range s.runs {
		for _, pattern := range run.Unsized {
			add(true, "the size of %s, which was still being read and is not on this machine; summed RSS counts all of it for each worker",
				pattern)
		}
	}
	grows, longest := answer.BytesPerHour > 0 || answer.BoundedBytes > 0, s.longest()
	add(grows && question.Hours == nil, "the end of its growth: this is for %s, as recorded; give --hours for the real length",
		units.Duration(longest))
	add(answer.BytesPerHour > 0 && s.seconds > maxExtrapolation*longest,
		"whether the growth lasts: the rate of %s is carried on for %s; whymem report says what grows",
		units.Duration(longest), units.Duration(s.seconds))
	add(!grows && s.widest.UnconfirmedRate > 0,
		"whether a rise of %s, too small yet to be a finding, goes on; it is not counted, so record for longer",
		units.Rate(s.widest.UnconfirmedRate))
	m := modelOf(s.runs, limit.PSS)
	isRecorded := slices.ContainsFunc(m.points, func(p point) bool { return int(p.workers) == s.workers })
	hasOneCount := len(m.points) == 1 || m.points[0].workers == 0 && len(m.points) == 2
	add(!isRecorded && s.widest.Workers > 0 && hasOneCount,
		"a second count of workers: their cost is from their own accounts; a run with another count narrows the range")
	add(s.workers == 0 && !isRecorded, "a run without workers, in which the parent holds what they did")
	for _, run := range s.runs {
		for _, remark := range run.Remarks {
			add(true, "%s", remark)
		}
	}
	add(true, "whatever comes later than %s, such as an evaluation, a checkpoint or a larger input", units.Duration(longest))
	return lines
}

// othersLike tells of the other runs that ended as one did.
func (s sizer) othersLike(run Run) string {
	others := len(slices.DeleteFunc(slices.Clone(s.runs), func(other Run) bool { return other.Unfinished != run.Unfinished })) - 1
	if others == 0 {
		return ""
	}
	return " (like " + units.Plural(others, "other", "others") + ")"
}

func (s sizer) hasFinished(workers int) bool {
	return slices.ContainsFunc(s.runs, func(run Run) bool { return run.Workers == workers && run.Unfinished == "" })
}
