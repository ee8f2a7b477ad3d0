package ranks

import (
	"cmp"
	"slices"

	"whymem/internal/analysis/report"
	"whymem/internal/limit"
)

// Ends within this many seconds have no sure order: recordings lag, and the clocks of hosts differ.
const sameMoment = 2.0

func headroomOf(loads []report.Load) (least report.Headroom) {
	for _, load := range loads {
		if least.Limit == nil || load.Headroom < least.Bytes {
			least = report.Headroom{Limit: &load.Limit, Bytes: load.Headroom}
		}
	}
	return least
}

func hasDied(r *report.Report) bool {
	job := r.Job
	succeeded := job.ExitCode != nil && *job.ExitCode == 0
	return job.OutOfMemory || (!succeeded && !job.CutShort && job.End != report.Running)
}

// wasKilled is true of an end that a limit could have caused.
func wasKilled(job report.Job) bool {
	const killedUnderShell = 137
	return job.End == report.Unknown || job.Signal == "SIGKILL" || (job.ExitCode != nil && *job.ExitCode == killedUnderShell)
}

// death is the end of one task.
type death struct {
	*Task
	headroom report.Headroom
	// ofNode is set if it was the sum of the node's ranks that reached the limit.
	ofNode bool
}

// at is when the task died. The victim of an OOM kill can outlast the ranks that its death brings down.
func (d death) at() float64 {
	if victim := d.Report.Job.Death.Fatal; victim != nil {
		return d.start() + victim.KilledAt
	}
	return d.end()
}

func (d death) isOfMemory() bool {
	return d.Report.Job.OutOfMemory || d.ofNode || d.Report.RanOutOfGPU()
}

// deathsOf returns the tasks that died, the first first. One that is only cut off while the rest end well has not died.
func deathsOf(tasks []*Task, nodes []*node) (deaths []death) {
	for _, task := range tasks {
		if !hasDied(task.Report) {
			continue
		}
		d := death{Task: task, headroom: headroomOf(task.Report.Loads)}
		for _, n := range nodes {
			if !n.isPolled() || !slices.Contains(n.tasks, task) {
				continue
			}
			if shared := n.headroomAt(task); shared.Bytes < d.headroom.Bytes {
				d.headroom, d.ofNode = shared, shared.Share() <= limit.NearShare && wasKilled(task.Report.Job)
			}
		}
		deaths = append(deaths, d)
	}
	isCertain := func(d death) bool { return d.isOfMemory() || d.Report.Job.End != report.Unknown }
	if len(deaths) < len(tasks) && !slices.ContainsFunc(deaths, isCertain) {
		return nil
	}
	slices.SortStableFunc(deaths, func(a, b death) int { return cmp.Compare(a.at(), b.at()) })
	return deaths
}

// together returns the deaths that came at about the moment of the first.
func together(deaths []death) []death {
	return slices.DeleteFunc(slices.Clone(deaths), func(d death) bool { return d.at() > deaths[0].at()+sameMoment })
}

// firstOf settles a close finish. A death for memory is the cause of the others, and TERM is how launchers end the rest.
func firstOf(deaths []death) death {
	weight := func(d death) []int64 {
		switch {
		case d.isOfMemory():
			return []int64{2, d.Report.GrowthBytes, d.Report.PeakBytes}
		case d.Report.Job.Signal == "SIGTERM" || d.Report.Job.End == report.Unknown:
			return []int64{0}
		default:
			return []int64{1}
		}
	}
	return slices.MaxFunc(together(deaths), func(a, b death) int { return slices.Compare(weight(a), weight(b)) })
}

// firstEnd describes the death that the others followed.
func firstEnd(deaths []death, tasks int) *report.FirstEnd {
	d := firstOf(deaths)
	first := &report.FirstEnd{Ranks: numbersOf(d.Report.Ranks), Host: d.Header.Host, Headroom: d.headroom, IsOfNode: d.ofNode}
	job := d.Report.Job
	alike := slices.DeleteFunc(together(deaths), func(other death) bool {
		return other.Report.Job.ExitCode != nil || other.Report.Job.Signal != job.Signal
	})
	if len(alike) == tasks && !d.isOfMemory() {
		fullest := slices.MinFunc(alike, func(a, b death) int { return cmp.Compare(a.headroom.Share(), b.headroom.Share()) })
		first.IsShared, first.Host, first.Headroom = true, fullest.Header.Host, fullest.headroom
	}
	return first
}
