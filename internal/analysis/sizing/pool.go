package sizing

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"whymem/internal/analysis/ledger"
)

// A count of workers must last for this share of the time in which any ran. A shorter one is a worker being replaced.
const sustainedShare = 0.2

// helperCommand matches the processes that serve a pool, and whose number does not depend on its size.
var helperCommand = regexp.MustCompile(`\b(resource_tracker|semaphore_tracker|multiprocessing\.forkserver|torch_shm_manager)\b`)

// pool is a group without its helpers.
type pool struct {
	*ledger.SpawnGroup
	workers []*ledger.Member
	// running counts the workers at each sample. When all run, each of parents has size of them.
	running       ledger.Series
	size, parents int
	isLone        bool
	// weight is its memory over time.
	weight float64
}

// isHelper tells a fork server from the workers that it forks, which keep its command line.
func isHelper(l *ledger.Ledger, member *ledger.Member) bool {
	isForkOfServer := member.Forked && slices.Equal(member.Command, l.Processes[member.Parent].Command)
	return !isForkOfServer && helperCommand.MatchString(strings.Join(member.Command, " "))
}

func poolOf(l *ledger.Ledger, group *ledger.SpawnGroup) *pool {
	p := &pool{SpawnGroup: group, running: l.NewSeries()}
	byParent := map[int]ledger.Series{}
	for _, member := range group.Members {
		// A fork that is about to exec is seen once at most.
		if l.Members[member.Parent] == nil || len(member.Own) < 2 || isHelper(l, member) {
			continue
		}
		p.workers = append(p.workers, member)
		if byParent[member.Parent] == nil {
			byParent[member.Parent] = l.NewSeries()
		}
		for i, bytes := range member.Own {
			at := member.First + i
			p.running[at]++
			byParent[member.Parent][at]++
			p.weight += bytes * secondsOf(l, at)
		}
	}
	for _, running := range byParent {
		p.size = max(p.size, sustainedCount(l, running))
	}
	if p.size == 0 {
		return nil
	}
	p.parents = max((sustainedCount(l, p.running)+p.size/2)/p.size, 1)
	first := p.workers[0]
	isForkedByPython := first.Forked && l.Processes[first.Parent].Python != ""
	p.isLone = p.size == 1 && !isForkedByPython && !slices.Contains(first.Command, "--multiprocessing-fork")
	return p
}

func secondsOf(l *ledger.Ledger, at int) float64 { return l.Times[at] - l.Times[max(at-1, 0)] }

// sustainedCount is the largest count that held for sustainedShare of the time in which any worker ran.
func sustainedCount(l *ledger.Ledger, running ledger.Series) int {
	seconds := map[float64]float64{}
	var total, reached float64
	for at, count := range running {
		if count > 0 {
			seconds[count] += secondsOf(l, at)
			total += secondsOf(l, at)
		}
	}
	for _, count := range slices.Backward(slices.Sorted(maps.Keys(seconds))) {
		reached += seconds[count]
		if reached >= sustainedShare*total {
			return int(count)
		}
	}
	return 0
}

// findPools returns the job's workers, the main pool first, and the other pools, which count as fixed. Pools like the
// main one are taken to be sized with it, as a validation loader is with the training loader.
func findPools(l *ledger.Ledger, isLeaked func(*ledger.SpawnGroup) bool) (chosen, others []*pool) {
	var pools []*pool
	for _, group := range l.Groups {
		if p := poolOf(l, group); p != nil && !isLeaked(group) {
			pools = append(pools, p)
		}
	}
	if slices.ContainsFunc(pools, func(p *pool) bool { return !p.isLone }) {
		pools = slices.DeleteFunc(pools, func(p *pool) bool { return p.isLone })
	}
	// Processes with workers of their own are ranks.
	all := slices.Clone(pools)
	pools = slices.DeleteFunc(pools, func(p *pool) bool {
		return slices.ContainsFunc(all, func(below *pool) bool {
			return below != p && slices.Contains(p.workers, l.Members[below.workers[0].Parent])
		})
	})
	slices.SortStableFunc(pools, func(a, b *pool) int { return cmp.Compare(b.weight, a.weight) })
	for _, p := range pools {
		main := pools[0]
		if p == main || (!p.isLone && p.size == main.size && p.Command == main.Command && p.Target == main.Target) {
			chosen = append(chosen, p)
		} else if p.size > 1 {
			others = append(others, p)
		}
	}
	return chosen, others
}
