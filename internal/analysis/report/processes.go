package report

import (
	"cmp"
	"slices"

	"whymem/internal/analysis/ledger"
)

// OwnAt is Own at one of the timeline's samples, or 0 if the process was not running.
func (p Process) OwnAt(sample int) float64 {
	if at := sample - p.First; at >= 0 && at < len(p.Own) {
		return p.Own[at]
	}
	return 0
}

// ProcessCounts is how many processes were running at each sample.
func (t *Timeline) ProcessCounts() ledger.Series {
	counts := make(ledger.Series, len(t.Times))
	for _, p := range t.Processes {
		for i := range p.Own {
			counts[p.First+i]++
		}
	}
	return counts
}

// MappedFile is a data file or shared memory. SummedBytes counts a page once for each of PIDs that has it.
type MappedFile struct {
	Name                   string
	PeakBytes, SummedBytes int64
	PIDs                   []int
}

// ProcessGroup is the processes that run one program and that one line started.
type ProcessGroup struct {
	Name, Target string
	Origin       ledger.Place
	// Count is how many were started, and AtOnce the most that ran together.
	Count, AtOnce int
	// Own is the sum of theirs, from Times[First] on.
	First     int
	Own       ledger.Series
	PeakBytes int64

	running []int
}

// ProcessGroups has the largest peak first.
func (t *Timeline) ProcessGroups() (groups []ProcessGroup) {
	type key struct {
		name, target string
		origin       ledger.Place
	}
	indexes := map[key]int{}
	for _, p := range t.Processes {
		k := key{p.Name, p.Target, p.Origin}
		if _, found := indexes[k]; !found {
			indexes[k] = len(groups)
			groups = append(groups, ProcessGroup{Name: p.Name, Target: p.Target, Origin: p.Origin, First: p.First})
		}
		groups[indexes[k]].add(p)
	}
	slices.SortStableFunc(groups, func(a, b ProcessGroup) int { return cmp.Compare(b.PeakBytes, a.PeakBytes) })
	return groups
}

// add takes processes in the order of their starts.
func (g *ProcessGroup) add(p Process) {
	g.Count++
	for i, bytes := range p.Own {
		at := p.First - g.First + i
		for at >= len(g.Own) {
			g.Own, g.running = append(g.Own, 0), append(g.running, 0)
		}
		g.Own[at] += bytes
		g.running[at]++
		g.PeakBytes, g.AtOnce = max(g.PeakBytes, int64(g.Own[at])), max(g.AtOnce, g.running[at])
	}
}
