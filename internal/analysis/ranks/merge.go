package ranks

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"whymem/internal/analysis/diagnose"
	"whymem/internal/record"
	"whymem/internal/units"
)

// Task is one recording of a job, with its brief report.
type Task struct {
	Source
	Report *diagnose.Report
}

// start and end are seconds on the host's clock.
func (t *Task) start() float64 { return float64(t.Header.Started.UnixMilli()) / 1000 }
func (t *Task) end() float64   { return t.start() + t.Report.Job.DurationSeconds }

// Job is the tasks of one attempt.
type Job struct {
	tasks  []*Task
	ranks  []diagnose.Rank
	nodes  []*node
	deaths []death
	// Lead is the task that the verdict is about: the first to die, or else the worst.
	Lead *Task
}

// NewJob takes at least one task.
func NewJob(tasks []*Task) *Job {
	j := &Job{tasks: slices.Clone(tasks)}
	slices.SortStableFunc(j.tasks, func(a, b *Task) int { return cmp.Compare(a.Report.Ranks[0].Rank, b.Report.Ranks[0].Rank) })
	for _, task := range j.tasks {
		for _, rank := range task.Report.Ranks {
			rank.Recording = task.Path
			j.ranks = append(j.ranks, rank)
		}
	}
	j.nodes = nodesOf(j.tasks)
	j.Lead = slices.MaxFunc(j.tasks, byBadness)
	if j.deaths = deathsOf(j.tasks, j.nodes); len(j.deaths) > 0 {
		j.Lead = firstOf(j.deaths).Task
	}
	return j
}

func byBadness(a, b *Task) int { return slices.Compare(badness(a.Report), badness(b.Report)) }

func badness(report *diagnose.Report) []int64 {
	var found int64
	for _, finding := range report.Findings {
		found += max(finding.Bytes, 1)
	}
	return []int64{found, report.PeakBytes}
}

// Report extends the lead's whole report to the job. Its sizes and series stay the lead's.
func (j *Job) Report(lead *diagnose.Report) *diagnose.Report {
	r := *lead
	r.Ranks, r.RankGroups, r.Nodes, r.MissingRanks = j.ranks, group(j.ranks), fullest(j.nodes), j.missing()
	r.LeadRanks, r.Findings = numbersOf(j.Lead.Report.Ranks), j.findings(r.RankGroups)
	r.Warnings = append(j.warnings(r.MissingRanks), lead.Warnings...)
	sick := sickOf(j.ranks)
	isRunning := slices.ContainsFunc(j.tasks, func(t *Task) bool { return t.Report.Job.End == diagnose.Running })
	switch {
	case len(r.Findings) > 0 || lead.Verdict == diagnose.Problem:
		if r.Verdict = diagnose.Problem; len(sick) > 0 {
			r.Headline = subject(sick, len(j.ranks)) + lead.Headline
		}
		j.shareTimeLeft(&r)
	case slices.ContainsFunc(j.ranks, func(rank diagnose.Rank) bool { return rank.Verdict == diagnose.Healthy }):
		r.Verdict = diagnose.Healthy
		r.Headline = fmt.Sprintf("healthy: no lasting growth in %s, and a largest peak of %s",
			units.Plural(len(j.ranks), "rank", "ranks"), units.Bytes(lead.PeakBytes))
	}
	if len(j.deaths) > 0 {
		j.tellDeath(&r)
	} else if isRunning {
		r.Job.End, r.Job.ExitCode = diagnose.Running, nil
	}
	return &r
}

// shareTimeLeft corrects the lead's forecast, which took its node's limit to be its own.
func (j *Job) shareTimeLeft(r *diagnose.Report) {
	full, seconds := soonestFull(j.nodes, j.Lead)
	if full == nil || r.Limit == nil || r.Limit.SecondsLeft == nil || seconds >= *r.Limit.SecondsLeft {
		return
	}
	seconds = diagnose.WholeSecondsLeft(seconds, full.UsedBytes >= full.Limit.Bytes)
	r.Limit = &diagnose.Limit{Limit: full.Limit, UsedBytes: full.UsedBytes, SecondsLeft: &seconds}
	switch growth, _, hasForecast := strings.Cut(r.Headline, "; "); {
	case hasForecast && seconds == 0:
		r.Headline = fmt.Sprintf("%s, and the ranks on %s are already above %s", growth, full.Host, full.Limit.Phrase())
	case hasForecast:
		r.Headline = fmt.Sprintf("%s; at this rate the ranks on %s meet %s in %s",
			growth, full.Host, full.Limit.Phrase(), units.Duration(seconds))
	}
}

func (j *Job) tellDeath(r *diagnose.Report) {
	first := firstOf(j.deaths)
	r.Headline = first.headline(j.deaths, len(j.tasks))
	// The lead's own account of its end knew nothing of the other ranks.
	r.Notes = slices.DeleteFunc(slices.Clone(r.Notes), func(note string) bool { return note == r.Job.Ending })
	if !first.ofNode {
		return
	}
	met := first.room.limit
	r.Verdict, r.Job.OutOfMemory = diagnose.Problem, true
	r.Limit = &diagnose.Limit{Limit: *met, UsedBytes: met.Bytes - first.room.bytes}
	if len(r.Findings) == 0 {
		r.Findings = []diagnose.Finding{{
			Cause: diagnose.CauseOverCapacity, Bytes: met.Bytes,
			Summary:  "the ranks on " + first.Header.Host + " together need more than " + met.Phrase(),
			Evidence: []string{"none of them grows"}, Sites: []diagnose.Site{}, Holders: []string{met.Phrase()},
			Remedies: []diagnose.Remedy{{Text: "ask for more memory on each node, or run fewer ranks on one"}},
		}}
	}
}

// findings has the lead's, and then each other kind of problem once, from the rank that has most of it.
func (j *Job) findings(groups []diagnose.RankGroup) []diagnose.Finding {
	identity := func(f diagnose.Finding) string {
		if len(f.Sites) == 0 {
			return f.Cause
		}
		return f.Cause + " " + f.Sites[0].String()
	}
	worstFirst := slices.SortedStableFunc(slices.Values(j.tasks), func(a, b *Task) int { return byBadness(b, a) })
	findings, places := []diagnose.Finding{}, map[string]int{}
	for i, task := range append([]*Task{j.Lead}, worstFirst...) {
		for _, finding := range task.Report.Findings {
			if _, isKnown := places[identity(finding)]; !isKnown {
				places[identity(finding)], findings = len(findings), append(findings, finding)
			}
			if found := &findings[places[identity(finding)]]; i > 0 {
				found.Ranks = append(found.Ranks, numbersOf(having(task.Report.Ranks, finding.Cause))...)
			}
		}
	}
	for i := range findings {
		slices.Sort(findings[i].Ranks)
		if findings[i].Ranks = slices.Compact(findings[i].Ranks); len(groups) > 1 {
			findings[i].Summary += " (" + label(findings[i].Ranks) + ")"
		}
	}
	slices.SortStableFunc(findings, func(a, b diagnose.Finding) int { return cmp.Compare(b.Bytes, a.Bytes) })
	return findings
}

// having returns the ranks of one recording that have a cause, or all if it shows only in their sum.
func having(all []diagnose.Rank, cause string) []diagnose.Rank {
	lacksIt := func(r diagnose.Rank) bool { return !slices.Contains(r.Causes, cause) }
	if some := slices.DeleteFunc(slices.Clone(all), lacksIt); len(some) > 0 {
		return some
	}
	return all
}

// missing lists the tasks without a recording, by the numbers that their own launcher gave them.
func (j *Job) missing() []int {
	size, present := 0, map[int]bool{}
	for _, task := range j.tasks {
		place, _ := record.TaskOf(task.Header.Environment)
		size, present[place.Rank] = max(size, place.Size, place.Rank+1), true
	}
	missing := []int{}
	for rank := range size {
		if !present[rank] {
			missing = append(missing, rank)
		}
	}
	return missing
}

func (j *Job) warnings(missing []int) []string {
	warnings := []string{}
	if len(missing) > 0 {
		warnings = append(warnings, "there is no recording of "+label(missing)+", so the verdict leaves that out")
	}
	cutOff := slices.DeleteFunc(slices.Clone(j.tasks), func(t *Task) bool { return t.Report.Job.End != diagnose.Unknown })
	if len(cutOff) > 0 && len(cutOff) < len(j.tasks) {
		var ranks []diagnose.Rank
		for _, task := range cutOff {
			ranks = append(ranks, task.Report.Ranks...)
		}
		warnings = append(warnings, "the recording of "+label(numbersOf(ranks))+" stops without an end")
	}
	return warnings
}
