package ranks

import (
	"cmp"
	"fmt"
	"slices"

	"whymem/internal/analysis/diagnose"
	"whymem/internal/limit"
	"whymem/internal/units"
)

const (
	// A rank that was killed with less than this share of a limit left was most likely killed for it, and with more than
	// the second share left, memory is ruled out.
	nearShare, farShare = 0.05, 0.15
	// Ends within this many seconds have no sure order: recordings lag, and the clocks of hosts differ.
	sameMoment = 2.0
)

// room is what was left of a limit, which is nil if none is known.
type room struct {
	limit *limit.Limit
	bytes int64
}

func (r room) share() float64 {
	if r.limit == nil {
		return 1
	}
	return float64(r.bytes) / float64(r.limit.Bytes)
}

func (r room) String() string {
	if r.limit == nil {
		return "no limit known"
	}
	return units.Bytes(r.bytes) + " left of " + r.limit.Phrase()
}

func roomOf(loads []diagnose.Load) (least room) {
	for _, load := range loads {
		if least.limit == nil || load.Headroom < least.bytes {
			least = room{&load.Limit, load.Headroom}
		}
	}
	return least
}

func hasDied(report *diagnose.Report) bool {
	job := report.Job
	succeeded := job.ExitCode != nil && *job.ExitCode == 0
	return job.OutOfMemory || (!succeeded && !job.CutShort && job.End != diagnose.Running)
}

// wasKilled is true of an end that a limit could have caused.
func wasKilled(job diagnose.Job) bool {
	const killedUnderShell = 137
	return job.End == diagnose.Unknown || job.Signal == "SIGKILL" || (job.ExitCode != nil && *job.ExitCode == killedUnderShell)
}

// death is the end of one task.
type death struct {
	*Task
	room room
	// ofNode is set if it was the sum of the node's ranks that met the limit.
	ofNode bool
}

// at is when the task died. The victim of an OOM kill can outlast the ranks that its death brings down.
func (d death) at() float64 {
	if victim := d.Report.Job.Victim; victim != nil {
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
		d := death{Task: task, room: roomOf(task.Report.Loads)}
		for _, n := range nodes {
			if !n.isPolled() || !slices.Contains(n.tasks, task) {
				continue
			}
			if shared := n.roomAt(task); shared.bytes < d.room.bytes {
				d.room, d.ofNode = shared, shared.share() <= nearShare && wasKilled(task.Report.Job)
			}
		}
		deaths = append(deaths, d)
	}
	isCertain := func(d death) bool { return d.isOfMemory() || d.Report.Job.End != diagnose.Unknown }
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
		case d.Report.Job.Signal == "SIGTERM" || d.Report.Job.End == diagnose.Unknown:
			return []int64{0}
		default:
			return []int64{1}
		}
	}
	return slices.MaxFunc(together(deaths), func(a, b death) int { return slices.Compare(weight(a), weight(b)) })
}

func ending(job diagnose.Job) string {
	switch {
	case job.ExitCode != nil:
		return fmt.Sprintf("with exit status %d", *job.ExitCode)
	case job.Signal != "":
		return "by " + job.Signal
	default:
		return "with its whymem"
	}
}

// acquittal says how far memory can be ruled out for a death that nothing ties to it.
func acquittal(report *diagnose.Report, left room) string {
	switch {
	case left.limit == nil:
		return "it ended before its memory could be measured"
	case left.share() < farShare:
		return fmt.Sprintf("memory cannot be ruled out, with only %s", left)
	case report.Job.End == diagnose.Unknown:
		return fmt.Sprintf("most likely not memory: there was %s", left)
	default:
		return fmt.Sprintf("not memory: there was %s", left)
	}
}

func (d death) headline(deaths []death, count int) string {
	who := fmt.Sprintf("%s on %s died first", label(numbersOf(d.Report.Ranks)), d.Header.Host)
	same := slices.DeleteFunc(together(deaths), func(other death) bool { return ending(other.Report.Job) != ending(d.Report.Job) })
	switch {
	case d.ofNode && !d.Report.Job.OutOfMemory:
		told := fmt.Sprintf("%s, with %s, which the node's ranks share", who, d.room)
		if d.Report.Verdict == diagnose.Problem {
			told += fmt.Sprintf("; it had grown by %s", units.Bytes(d.Report.GrowthBytes))
		}
		return told
	case d.Report.Job.OutOfMemory:
		return fmt.Sprintf("%s, with %s: %s", who, d.room, d.Report.Headline)
	case d.isOfMemory():
		return who + ": " + d.Report.Headline
	case len(same) == count && d.Report.Job.ExitCode == nil:
		tightest := slices.MinFunc(same, func(a, b death) int { return cmp.Compare(a.room.share(), b.room.share()) })
		return fmt.Sprintf("all ranks ended together, each %s; %s on %s",
			ending(d.Report.Job), acquittal(tightest.Report, tightest.room), tightest.Header.Host)
	default:
		return fmt.Sprintf("%s, %s; %s", who, ending(d.Report.Job), acquittal(d.Report, d.room))
	}
}
