package collect

import (
	"cmp"
	"slices"
	"time"

	"whymem/internal/units"
)

const (
	// Surveys may take this share of a core, and start with enough in hand for a short job's first look.
	surveyShare      = 0.004
	earlySurveyShare = 0.006
	surveyStart      = 25 * time.Millisecond
	mostSaved        = 250 * time.Millisecond
	// A survey that finds growth is charged a tenth: a job with a problem is worth a closer look than a healthy one.
	discountForGrowth = 10
	// Less change than this is not worth a survey...
	smallestDrift = 2 * units.MiB
	// ...and more than this makes it no more urgent, so that one restless counter cannot starve the others.
	largestDrift = 32 * units.MiB
)

type budget struct {
	balance time.Duration
	at      float64
}

func newBudget() budget { return budget{balance: surveyStart} }

func (b *budget) earn(now float64) {
	b.balance = min(b.balance+seconds((now-b.at)*shareAt(now, earlySurveyShare, surveyShare)), mostSaved)
	b.at = now
}

// A task is one kind of costly reading.
type task struct {
	// drift is how many bytes have moved, or may have, since the last time.
	drift func(*Collector, *process) int64
	// run reports whether it found growth.
	run func(*Collector, *process) bool
	// isUrgent, if set, can overrule the budget.
	isUrgent func(*Collector, *process) bool
}

const taskCount = 5

var tasks = [taskCount]task{
	{drift: (*Collector).dataDrift, run: (*Collector).surveyData},
	{drift: (*Collector).tmpfsDrift, run: (*Collector).surveyTmpfs},
	{drift: (*Collector).layoutDrift, run: (*Collector).surveyLayout},
	{drift: (*Collector).sharingDrift, run: (*Collector).surveySharing, isUrgent: (*Collector).sharingIsUrgent},
	{drift: (*Collector).libraryDrift, run: (*Collector).surveyLibraries},
}

func (c *Collector) affords(t task, p *process) bool {
	// Even what is urgent stops at some debt, or a job that forks all day would be read all day.
	return c.budget.balance > 0 || (t.isUrgent != nil && c.budget.balance > -mostSaved && t.isUrgent(c, p))
}

// survey runs the most overdue tasks while the budget lasts.
func (c *Collector) survey() {
	type candidate struct {
		process *process
		task    int
		urgency float64
	}
	c.budget.earn(c.now)
	var candidates []candidate
	for _, p := range c.tree.ordered {
		// An import changes everything at every tick, and all of it is footprint: look when it is over.
		if p.heap.importing {
			c.lookForRuntime(p)
			continue
		}
		for i, task := range tasks {
			if !c.affords(task, p) {
				continue
			}
			if drift := task.drift(c, p); drift >= smallestDrift {
				waited := c.now - max(p.surveyedAt[i], p.born)
				candidates = append(candidates, candidate{p, i, float64(min(drift, largestDrift)) * waited})
			}
		}
	}
	slices.SortStableFunc(candidates, func(a, b candidate) int { return cmp.Compare(b.urgency, a.urgency) })
	for _, next := range candidates {
		// An earlier task may have done this one's work too.
		if !c.affords(tasks[next.task], next.process) || tasks[next.task].drift(c, next.process) < smallestDrift {
			continue
		}
		began := cpuTime()
		grew := tasks[next.task].run(c, next.process)
		cost := cpuTime() - began
		if grew {
			cost /= discountForGrowth
		}
		c.budget.balance -= cost
		next.process.surveyedAt[next.task] = c.now
	}
	c.files.total(c.tree.ordered)
}
