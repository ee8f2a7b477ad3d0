package ranks

import (
	"cmp"
	"slices"

	"whymem/internal/analysis/report"
	"whymem/internal/limit"
	"whymem/internal/units"
)

const (
	// Slurm's polling counts each rank's whymem too, which is in no recording.
	recorderRSS = 14 * units.MiB
	// A killed recording is up to this many seconds behind, in which the ranks go on growing.
	unrecordedSeconds = 2.0
)

// node is the tasks on one host under one limit.
type node struct {
	report.Node
	tasks []*Task
	loads []report.Load
}

// nodesOf returns a node for each limit that several tasks share, the fullest first.
func nodesOf(tasks []*Task) (nodes []*node) {
	type key struct {
		host  string
		limit limit.Limit
	}
	byKey := map[key]*node{}
	for _, task := range tasks {
		for _, load := range task.Report.Loads {
			k := key{task.Header.Host, load.Limit}
			// Each task has a size of its own.
			if load.Kind == limit.Given {
				continue
			}
			if byKey[k] == nil {
				byKey[k] = &node{Node: report.Node{Host: k.host, Limit: k.limit}}
				nodes = append(nodes, byKey[k])
			}
			n := byKey[k]
			n.tasks, n.loads = append(n.tasks, task), append(n.loads, load)
			n.Ranks = append(n.Ranks, numbersOf(task.Report.Ranks)...)
		}
	}
	nodes = slices.DeleteFunc(nodes, func(n *node) bool { return len(n.tasks) < 2 })
	for _, n := range nodes {
		slices.Sort(n.Ranks)
		// The ranks of a node are sampled at about the same times, so the longest one's stand for all.
		longest := slices.Index(n.tasks, slices.MaxFunc(n.tasks, func(a, b *Task) int { return cmp.Compare(a.end(), b.end()) }))
		for _, point := range n.loads[longest].Used {
			n.UsedBytes = max(n.UsedBytes, n.sumAt(n.tasks[longest].start()+point.Seconds))
		}
		for i, task := range n.tasks {
			peak := slices.MaxFunc(n.loads[i].Used, func(a, b report.Point) int { return cmp.Compare(a.Bytes, b.Bytes) })
			n.UsedBytes = max(n.UsedBytes, peak.Bytes, n.sumAt(task.start()+peak.Seconds), n.sumAt(task.end()))
		}
	}
	slices.SortStableFunc(nodes, func(a, b *node) int { return cmp.Compare(b.fullness(), a.fullness()) })
	return nodes
}

func (n *node) fullness() float64 { return float64(n.UsedBytes) / float64(n.Limit.Bytes) }

// sumAt adds up the tasks that ran at a time on the host's clock.
func (n *node) sumAt(time float64) (sum int64) {
	for i, task := range n.tasks {
		end := task.end()
		if hasDied(task.Report) || task.Report.Job.End == report.Running {
			end += unrecordedSeconds
		}
		used := n.loads[i].Used
		at, isExact := slices.BinarySearchFunc(used, time-task.start(), func(p report.Point, t float64) int {
			return cmp.Compare(p.Seconds, t)
		})
		if !isExact {
			at--
		}
		if at >= 0 && time <= end {
			sum += used[at].Bytes
		}
	}
	return sum
}

// headroomAt is what was left of a limit that only the sum of the tasks shows, when one of them ended.
func (n *node) headroomAt(task *Task) report.Headroom {
	end := task.end()
	used := n.sumAt(end)
	if task.Report.Job.End == report.Unknown {
		used = max(used, n.sumAt(end+unrecordedSeconds/2))
		used += max(used-n.sumAt(end-unrecordedSeconds/2), 0)
	}
	if n.Limit.Counts == limit.SummedRSS {
		used += int64(len(n.tasks)) * recorderRSS
	}
	return report.Headroom{Limit: &n.Limit, Bytes: max(n.Limit.Bytes-used, 0)}
}

// soonestFull returns the node that a task shares and that its ranks' growth fills first, and in how many seconds.
func soonestFull(nodes []*node, task *Task) (full *node, seconds float64) {
	for _, n := range nodes {
		at := slices.Index(n.tasks, task)
		if at < 0 {
			continue
		}
		var rate float64
		for _, other := range n.tasks {
			for _, finding := range other.Report.Findings {
				if finding.CountsAgainst(n.Limit.Counts) && finding.GoesOn() {
					rate += finding.BytesPerSecond
				}
			}
		}
		left := max(min(n.loads[at].Headroom, n.Limit.Bytes-n.UsedBytes), 0)
		if rate > 0 && (full == nil || float64(left)/rate < seconds) {
			full, seconds = n, float64(left)/rate
		}
	}
	return full, seconds
}

// isPolled is true of a limit whose use by the other tasks no single recording shows.
func (n *node) isPolled() bool { return n.Limit.IsPolled() }

// fullest keeps one node for each host.
func fullest(nodes []*node) []report.Node {
	shown, seen := []report.Node{}, map[string]bool{}
	for _, n := range nodes {
		if !seen[n.Host] {
			shown, seen[n.Host] = append(shown, n.Node), true
		}
	}
	return shown
}
