package collect

import (
	"cmp"
	"slices"
	"time"

	"whymem/internal/capture/heap"
	"whymem/internal/sys/clock"
)

const (
	// Surveys may take this share of a core, and start with enough for a short job's first look.
	surveyShare = 0.004
	surveyStart = 25 * time.Millisecond
	maxSaved    = 250 * time.Millisecond
	// A calm job's surveys mostly find what the last did.
	calmSurveyShare = surveyShare / 8
	// A survey that finds growth is charged a tenth: a job with a problem is worth a closer look than a healthy one.
	// What it takes beyond maxDiscounted is charged in full, so that a huge job is surveyed seldom in any case.
	discountForGrowth = 10
	maxDiscounted     = 50 * time.Millisecond
	// GPU readings start as close together as ticks, but stay closer: a context may exist only while a job tears down.
	longestGPUPause = 400 * time.Millisecond
	// Those that cost more than this share of a core are made less often.
	gpuShare, earlyGPUShare = 0.002, 0.05
)

type budget struct {
	balance time.Duration
	at      float64
}

func (b *budget) earn(now, share float64) {
	b.balance = min(b.balance+clock.Seconds((now-b.at)*share), maxSaved)
	b.at = now
}

// A task is one kind of costly reading.
type task struct {
	// drift is how many bytes have moved, or may have, since the last time.
	drift func(*process) int64
	// run reports whether it found growth.
	run func(*process) bool
	// isUrgent, if set, reports a sign of growth that must not wait for the budget.
	isUrgent func(*process) bool
}

const taskCount = 5

func (c *Collector) planSurveys() {
	c.tasks = [taskCount]task{
		{c.files.DataDrift, c.files.SurveyData, c.files.DataIsUrgent},
		{c.files.TmpfsDrift, c.files.SurveyTmpfs, c.files.TmpfsIsUrgent},
		{c.heap.LayoutDrift, c.heap.SurveyLayout, c.heap.LayoutIsUrgent},
		{c.heap.SharingDrift, c.heap.SurveySharing, c.heap.SharingIsUrgent},
		{c.files.LibraryDrift, c.files.SurveyLibraries, nil},
	}
	c.budget.balance = surveyStart
	for i := range c.reserves {
		c.reserves[i].balance = maxSaved
	}
}

// budgetFor returns the budget that can pay for a task, or nil. What is urgent has a reserve for each task, so that one
// costly reading cannot block the others just as the job grows.
func (c *Collector) budgetFor(task int, p *process) *budget {
	if isUrgent := c.tasks[task].isUrgent; isUrgent != nil && c.reserves[task].balance > 0 && isUrgent(p) {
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
	share := surveyShare
	if c.isCalm() {
		share = calmSurveyShare
	}
	c.budget.earn(c.tree.Now, share)
	for i := range c.reserves {
		c.reserves[i].earn(c.tree.Now, surveyShare/taskCount)
	}
	var candidates []candidate
	for _, p := range c.heap.Processes {
		// An import changes everything at every tick, and all of it is footprint: look when it is over.
		if p.IsImporting() {
			c.heap.LookForRuntime(p)
			continue
		}
		for i, task := range c.tasks {
			if c.budgetFor(i, p) == nil {
				continue
			}
			if drift := task.drift(p); drift >= heap.SmallestDrift {
				waited := c.tree.Now - max(c.surveyedAt[p][i], p.Born)
				candidates = append(candidates, candidate{p, i, float64(min(drift, heap.LargestDrift)) * waited})
			}
		}
	}
	slices.SortStableFunc(candidates, func(a, b candidate) int { return cmp.Compare(b.urgency, a.urgency) })
	for _, next := range candidates {
		// An earlier task may have done this one's work too.
		paying := c.budgetFor(next.task, next.process)
		if paying == nil || c.tasks[next.task].drift(next.process) < heap.SmallestDrift {
			continue
		}
		began := c.Clock.ThreadCPU()
		grew := c.tasks[next.task].run(next.process)
		cost := c.Clock.ThreadCPU() - began
		if grew {
			cost -= min(cost, maxDiscounted) * (discountForGrowth - 1) / discountForGrowth
		}
		paying.balance -= cost
		times := c.surveyedAt[next.process]
		times[next.task] = c.tree.Now
		c.surveyedAt[next.process] = times
	}
	began := c.Clock.ThreadCPU()
	c.files.Total()
	c.budget.balance -= c.Clock.ThreadCPU() - began
}

// gpuPause is the wait after a reading of NVML that took cost, in a run of this age.
func gpuPause(age, cost time.Duration) time.Duration {
	affordable := clock.Seconds(cost.Seconds() / shareAt(age.Seconds(), earlyGPUShare, gpuShare))
	return max(min(max(age/ticksPerRun, shortestTick), longestGPUPause), affordable)
}
