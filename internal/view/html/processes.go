package html

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/report"
)

const (
	mostGroups, mostProcesses = 20, 200
	// A process's outline is drawn in a box of this many units, which the template repeats.
	outlineWidth, outlineHeight = 120, 24
)

// processes lists the job's processes, largest first.
type processes struct {
	Count int
	// Groups is empty if no two processes are alike.
	Groups                []group
	Each                  []process
	MoreGroups, MoreOfAll int
}

type process struct {
	report.Process
	Outline string
}

// group is the processes that run one program and that one line started.
type group struct {
	kin
	Count, AtOnce int
	PeakBytes     int64
	Outline       string

	members []report.Process
}

type kin struct {
	Name, Target string
	Origin       ledger.Place
}

func processesOf(timeline *report.Timeline) processes {
	all := slices.Clone(timeline.Processes)
	slices.SortStableFunc(all, func(a, b report.Process) int { return cmp.Compare(b.PeakBytes, a.PeakBytes) })
	list := processes{Count: len(all), MoreOfAll: max(len(all)-mostProcesses, 0)}
	for _, p := range first(all, mostProcesses) {
		list.Each = append(list.Each, process{p, outline(timeline.Times, p.First, p.Own, all[0].PeakBytes)})
	}
	groups := groupsOf(timeline)
	if len(groups) == len(all) && len(all) <= mostGroups {
		return list
	}
	list.Groups, list.MoreGroups = first(groups, mostGroups), max(len(groups)-mostGroups, 0)
	for i := range list.Groups {
		g := &list.Groups[i]
		g.AtOnce = int(countOf(g.members, len(timeline.Times)).Peak())
		from, own := sumOf(g.members)
		g.Outline = outline(timeline.Times, from, own, groups[0].PeakBytes)
	}
	return list
}

func groupsOf(timeline *report.Timeline) (groups []group) {
	places := map[kin]int{}
	for _, p := range timeline.Processes {
		key := kin{p.Name, p.Target, p.Origin}
		if _, found := places[key]; !found {
			places[key], groups = len(groups), append(groups, group{kin: key})
		}
		g := &groups[places[key]]
		g.members, g.Count = append(g.members, p), g.Count+1
	}
	for i := range groups {
		_, own := sumOf(groups[i].members)
		groups[i].PeakBytes = int64(own.Peak())
	}
	slices.SortStableFunc(groups, func(a, b group) int { return cmp.Compare(b.PeakBytes, a.PeakBytes) })
	return groups
}

// sumOf adds up processes that are in the order of their starts, from the first one's first sample on.
func sumOf(members []report.Process) (from int, sum ledger.Series) {
	from = members[0].First
	for _, p := range members {
		sum = append(sum, make(ledger.Series, max(p.First-from+len(p.Own)-len(sum), 0))...)
		sum[p.First-from:].Add(p.Own)
	}
	return from, sum
}

func countOf(members []report.Process, samples int) ledger.Series {
	count := make(ledger.Series, samples)
	for _, p := range members {
		for i := range p.Own {
			count[p.First+i]++
		}
	}
	return count
}

// outline is an SVG path of some memory's place in the whole run, with the most that it was in each column.
func outline(times []float64, from int, bytes ledger.Series, top int64) string {
	var heights [outlineWidth + 1]int
	column := func(at int) int {
		return min(max(int(times[at]/max(times[len(times)-1], 1e-3)*outlineWidth), 0), outlineWidth-1)
	}
	for i, size := range bytes {
		// Whatever lived is at least a line.
		height := min(max(int(size/float64(max(top, 1))*outlineHeight), 1), outlineHeight)
		at := column(from + i)
		for x := at; x == at || x < column(min(from+i+1, len(times)-1)); x++ {
			heights[x] = max(heights[x], height)
		}
	}
	var path strings.Builder
	fmt.Fprintf(&path, "M0 %d", outlineHeight)
	last := 0
	for x, height := range heights {
		if height != last {
			fmt.Fprintf(&path, "H%dV%d", x, outlineHeight-height)
			last = height
		}
	}
	return path.String() + "Z"
}
