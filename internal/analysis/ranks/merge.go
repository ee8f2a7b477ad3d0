package ranks

import (
	"cmp"
	"slices"

	"whymem/internal/analysis/report"
	"whymem/internal/analysis/rules"
	"whymem/internal/record"
)

// Task is one recording of a job, with its brief report.
type Task struct {
	Source
	Report *report.Report
}

// start and end are seconds on the host's clock.
func (t *Task) start() float64 { return float64(t.Header.Started.UnixMilli()) / 1000 }
func (t *Task) end() float64   { return t.start() + t.Report.Job.DurationSeconds }

// Job is the tasks of one attempt.
type Job struct {
	tasks  []*Task
	ranks  []report.Rank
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
	j.deaths = deathsOf(j.tasks, j.nodes)
	if len(j.deaths) > 0 {
		j.Lead = firstOf(j.deaths).Task
	}
	return j
}

func byBadness(a, b *Task) int { return slices.Compare(badness(a.Report), badness(b.Report)) }

func badness(r *report.Report) []int64 {
	var found int64
	for _, finding := range r.Findings {
		found += max(finding.Bytes, 1)
	}
	return []int64{found, r.PeakBytes}
}

// Report extends the lead's whole report to the job. Its sizes and series stay the lead's.
func (j *Job) Report(lead *report.Report) *report.Report {
	r := *lead
	r.Ranks, r.RankGroups, r.Nodes, r.MissingRanks = j.ranks, group(j.ranks), fullest(j.nodes), j.missing()
	r.LeadRanks, r.Findings = numbersOf(j.Lead.Report.Ranks), j.findings()
	r.OuterRanks = &report.RankOutcome{Count: len(j.ranks), Sick: sickOf(j.ranks), CutOff: j.cutOff()}
	isRunning := slices.ContainsFunc(j.tasks, func(t *Task) bool { return t.Report.Job.End == report.Running })
	switch {
	case len(r.Findings) > 0 || lead.Verdict == report.Problem:
		r.Verdict = report.Problem
		j.shareTimeLeft(&r)
	case slices.ContainsFunc(j.ranks, func(rank report.Rank) bool { return rank.Verdict == report.Healthy }):
		r.Verdict = report.Healthy
	}
	if len(j.deaths) > 0 {
		j.describeDeath(&r)
	} else if isRunning {
		r.Job.End, r.Job.ExitCode = report.Running, nil
	}
	return &r
}

// shareTimeLeft corrects the lead's forecast, which took its node's limit to be its own.
func (j *Job) shareTimeLeft(r *report.Report) {
	full, seconds := soonestFull(j.nodes, j.Lead)
	if full == nil || r.Limit == nil || r.Limit.SecondsLeft == nil || seconds >= *r.Limit.SecondsLeft {
		return
	}
	room := max(full.Limit.Bytes-full.UsedBytes, 0)
	seconds = report.WholeSecondsLeft(seconds, room == 0)
	r.Limit = &report.Limit{Limit: full.Limit, UsedBytes: full.UsedBytes, RoomBytes: room, SecondsLeft: &seconds, Node: full.Host}
}

func (j *Job) describeDeath(r *report.Report) {
	first := firstEnd(j.deaths, len(j.tasks))
	r.OuterRanks.First = first
	if !first.IsOfNode {
		return
	}
	reached := *first.Headroom.Limit
	r.Verdict, r.Job.OutOfMemory = report.Problem, true
	r.Limit = &report.Limit{Limit: reached, UsedBytes: reached.Bytes - first.Headroom.Bytes}
	if len(r.Findings) == 0 {
		r.Findings = []report.Finding{rules.NodeOverCapacity(first.Host, reached)}
	}
}

// findings has the lead's, and then each other kind of problem once, from the rank that has most of it.
func (j *Job) findings() []report.Finding {
	identity := func(f report.Finding) string {
		if len(f.Sites) == 0 {
			return f.Cause
		}
		return f.Cause + " " + f.Sites[0].String()
	}
	worstFirst := slices.SortedStableFunc(slices.Values(j.tasks), func(a, b *Task) int { return byBadness(b, a) })
	findings, places := []report.Finding{}, map[string]int{}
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
		findings[i].Ranks = slices.Compact(findings[i].Ranks)
	}
	slices.SortStableFunc(findings, func(a, b report.Finding) int { return cmp.Compare(b.Bytes, a.Bytes) })
	return findings
}

// having returns the ranks of one recording that have a cause, or all if it shows only in their sum.
func having(all []report.Rank, cause string) []report.Rank {
	lacksIt := func(r report.Rank) bool { return !slices.Contains(r.Causes, cause) }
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

// cutOff lists the ranks whose recordings have no end, unless that is all of them.
func (j *Job) cutOff() []int {
	var ranks []report.Rank
	for _, task := range j.tasks {
		if task.Report.Job.End == report.Unknown {
			ranks = append(ranks, task.Report.Ranks...)
		}
	}
	if len(ranks) == len(j.ranks) {
		return nil
	}
	return numbersOf(ranks)
}
