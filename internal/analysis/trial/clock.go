package trial

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"whymem/internal/units"
)

// A job or a load that stops by the clock takes the same time however slow a remedy makes it, and does less work.

const (
	// Fixed work gives the very same count each time. This share allows for a few lines of warnings, and for noise in
	// a count that the clock decides.
	sameWork = 0.1
	// Runs of fixed work differ in time by more than this share, as a rule, and more so under different remedies.
	// Start-up and exit vary by clockJitter seconds even in a job that stops by the clock.
	clockShare, clockJitter = 0.02, 0.1
)

const workNouns = `requests|responses|iterations|steps|batches|items|queries|messages`

// workCount matches the totals that load tools and benchmarks end with: "4,100 requests in 10s", "requests: 4100",
// "served 4100". Its last group is set for a rate or a fraction, which is no total.
var workCount = regexp.MustCompile(`(?i)(?:^|[^\d.,])(\d[\d,]*) (?:` + workNouns + `)\b(/| per )?` +
	`|\b(?:` + workNouns + `|served|handled|processed|completed)[:= ]+(\d[\d,]*)(\.\d|/s| ?[mkg]i?b\b| ?m?s\b)?`)

// reportedWork is the largest total in the last lines of some output, or 0.
func reportedWork(tail []string) (largest float64) {
	for _, match := range workCount.FindAllStringSubmatch(strings.Join(tail, "\n"), -1) {
		if count, err := strconv.ParseFloat(strings.ReplaceAll(cmp.Or(match[1], match[3]), ",", ""), 64); err == nil && match[2]+match[4] == "" {
			largest = max(largest, count)
		}
	}
	return largest
}

func reported(run Run) float64 {
	if run.Load != nil {
		return reportedWork(run.Load.Tail)
	}
	return reportedWork(run.Tail)
}

// unequalWork is a sign that a treated job did other work than the untreated one, in about the same time.
type unequalWork struct {
	// share is the treated job's work over the untreated job's, or 0 if there is no such sign.
	share    float64
	evidence string
}

func findUnequalWork(untreated, treated Trial) unequalWork {
	before, after := withoutFirstRun(untreated).figure(wallSeconds).median(), treated.figure(wallSeconds).median()
	isAsLong := before > 0 && max(before, after) < costlyTime*min(before, after)
	// A variant may count in other units, as with another batch size, unless it serves the same load.
	isComparable := treated.Variant == "" || treated.Runs[0].Load != nil
	if !untreated.always(Finished) || !treated.always(Finished) || !isAsLong || !isComparable {
		return unequalWork{}
	}
	differs := func(of func(Run) float64, evidence string) unequalWork {
		was, is := untreated.figure(of).median(), treated.figure(of).median()
		if math.Abs(is/was-1) <= sameWork {
			return unequalWork{}
		}
		return unequalWork{is / was, fmt.Sprintf(evidence, units.Count(int64(is)), units.Count(int64(was)))}
	}
	isCounted := func(of func(Run) float64) bool { return untreated.figure(of).min() > 0 && treated.figure(of).min() > 0 }
	switch printed := untreated.figure(lines); {
	case isCounted(steps):
		return differs(steps, "it made %s steps, not %s")
	case isCounted(reported):
		return differs(reported, "it reported a count of %s, not %s")
	// As under --for, output can show that a job got less far, but never that it got further.
	case treated.Variant == "" && isCounted(lines) && printed.min() >= minLines && treated.figure(lines).max() < printed.min():
		return differs(lines, "it printed %s lines, not %s")
	default:
		return unequalWork{}
	}
}

// wasTooLittle is true if the problem would not have shown in so little work, cured or not.
func (u unequalWork) wasTooLittle(untreated Trial) bool {
	return u.share > 0 && u.share < 1 && untreated.hasProblem() && u.share*problemSize(untreated) < smallestDifference
}

// clockWarning says why the trials seem to be bounded by the clock, or gives "".
func clockWarning(all []comparison) string {
	untreated, subject := all[0].Trial, "the job"
	if untreated.Runs[0].Load != nil {
		subject = "the load"
	}
	if unequal := filter(all, func(c comparison) bool { return c.unequal.share > 0 }); len(unequal) > 0 {
		least := slices.MinFunc(unequal, func(a, b comparison) int { return cmp.Compare(a.unequal.share, b.unequal.share) })
		return fmt.Sprintf("%s seems bounded by the clock, not by its work: with %s %s, in about the same time. "+
			"Times are scaled to equal work; give %[1]s a fixed amount of work to be sure", subject, least.Name(), least.unequal.evidence)
	}
	finished := withoutFirstRun(untreated)
	finished.Runs = slices.Clone(finished.Runs)
	ownRuns := len(finished.Runs)
	for _, c := range filter(all[1:], func(c comparison) bool { return c.always(Finished) }) {
		finished.Runs = append(finished.Runs, c.Runs...)
	}
	times := finished.figure(wallSeconds)
	isCounted := finished.figure(steps).min() > 0 || finished.figure(reported).min() > 0
	// In a run so brief that the jitter is a real difference, equal times say nothing.
	isLong := times.min()*(sameTime-1) > clockJitter
	if isCounted || !isLong || !finished.always(Finished) || len(times) == ownRuns || times.spread() > max(clockShare*times.min(), clockJitter) {
		return ""
	}
	return fmt.Sprintf("every run took %s, so %s may be bounded by the clock, not by its work. If so, a remedy that slows it "+
		"looks free; give it a fixed amount of work, or call whymem.step() for each piece", units.Duration(times.median()), subject)
}
