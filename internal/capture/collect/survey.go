package collect

import (
	"cmp"
	"slices"
	"time"

	"whymem/internal/units"
)

const (
	// Surveys may take this share of a core, and start with enough in hand for a short job's first look.
	surveyShare = 0.004
	surveyStart = 25 * time.Millisecond
	mostSaved   = 250 * time.Millisecond
	// A survey that finds growth is charged a tenth: a job with a problem is worth a closer look than a healthy one.
	// What it takes beyond mostDiscounted is charged in full, so that a huge job is surveyed seldom in any case.
	discountForGrowth = 10
	mostDiscounted    = 50 * time.Millisecond
	// Less change than this is not worth a survey...
	smallestDrift = 2 * units.MiB
	// ...this much above anything seen before is urgent...
	urgentRise = 8 * units.MiB
	// ...and more than this makes it no more urgent, so that one restless counter cannot starve the others.
	largestDrift = 32 * units.MiB
)

type budget struct {
	balance time.Duration
	at      float64
}

func (b *budget) earn(now, share float64) {
	b.balance = min(b.balance+seconds((now-b.at)*share), mostSaved)
	b.at = now
}

// A task is one kind of costly reading.
type task struct {
	// drift is how many bytes have moved, or may have, since the last time.
	drift func(*Collector, *process) int64
	// run reports whether it found growth.
	run func(*Collector, *process) bool
	// isUrgent, if set, reports a sign of growth that must not wait for the budget.
	isUrgent func(*Collector, *process) bool
}

const taskCount = 5

var tasks = [taskCount]task{
	{drift: (*Collector).dataDrift, run: (*Collector).surveyData, isUrgent: (*Collector).dataIsUrgent},
	{drift: (*Collector).tmpfsDrift, run: (*Collector).surveyTmpfs, isUrgent: (*Collector).tmpfsIsUrgent},
	{drift: (*Collector).layoutDrift, run: (*Collector).surveyLayout, isUrgent: (*Collector).layoutIsUrgent},
	{drift: (*Collector).sharingDrift, run: (*Collector).surveySharing, isUrgent: (*Collector).sharingIsUrgent},
	{drift: (*Collector).libraryDrift, run: (*Collector).surveyLibraries},
}

// payer returns the budget that can pay for a task, or nil. What is urgent has a reserve for each task, so that one
// dear reading cannot blind the others just as the job grows.
func (c *Collector) payer(task int, p *process) *budget {
	if isUrgent := tasks[task].isUrgent; isUrgent != nil && c.reserves[task].balance > 0 && isUrgent(c, p) {
		return &c.reserves[task]
	}
	if c.budget.balance > 0 {
		return &c.budget
	}
	return nil
}

// survey runs the most overdue tasks while the budget lasts.
func (c *Collector) survey() {
	type candidate struct {
		process *process
		task    int
		urgency float64
	}
	c.budget.earn(c.now, surveyShare)
	for i := range c.reserves {
		c.reserves[i].earn(c.now, surveyShare/taskCount)
	}
	var candidates []candidate
	for _, p := range c.tree.ordered {
		// An import changes everything at every tick, and all of it is footprint: look when it is over.
		if p.heap.importing {
			c.lookForRuntime(p)
			continue
		}
		for i, task := range tasks {
			if c.payer(i, p) == nil {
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
		payer := c.payer(next.task, next.process)
		if payer == nil || tasks[next.task].drift(c, next.process) < smallestDrift {
			continue
		}
		began := c.Clock.ThreadCPU()
		grew := tasks[next.task].run(c, next.process)
		cost := c.Clock.ThreadCPU() - began
		if grew {
			cost -= min(cost, mostDiscounted) * (discountForGrowth - 1) / discountForGrowth
		}
		payer.balance -= cost
		next.process.surveyedAt[next.task] = c.now
	}
	began := c.Clock.ThreadCPU()
	c.files.total(c.tree.ordered)
	c.budget.balance -= c.Clock.ThreadCPU() - began
}
