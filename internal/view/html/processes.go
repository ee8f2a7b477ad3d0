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
	maxGroups, maxProcesses = 20, 200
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
	Files                 []report.MappedFile
}

type process struct {
	report.Process
	Outline string
}

type group struct {
	report.ProcessGroup
	Outline string
}

func processesOf(timeline *report.Timeline) processes {
	all := slices.Clone(timeline.Processes)
	slices.SortStableFunc(all, func(a, b report.Process) int { return cmp.Compare(b.PeakBytes, a.PeakBytes) })
	list := processes{Files: first(timeline.Files, maxGroups), Count: len(all), MoreOfAll: max(len(all)-maxProcesses, 0)}
	for _, p := range first(all, maxProcesses) {
		list.Each = append(list.Each, process{p, outline(timeline.Times, p.First, p.Own, all[0].PeakBytes)})
	}
	groups := timeline.ProcessGroups()
	if len(groups) == len(all) && len(all) <= maxGroups {
		return list
	}
	list.MoreGroups = max(len(groups)-maxGroups, 0)
	for _, g := range first(groups, maxGroups) {
		list.Groups = append(list.Groups, group{g, outline(timeline.Times, g.First, g.Own, groups[0].PeakBytes)})
	}
	return list
}

// outline is an SVG path of some memory's place in the whole run, with the most that it was in each column.
func outline(times []float64, from int, bytes ledger.Series, top int64) string {
	var heights [outlineWidth + 1]int
	column := func(at int) int {
		return min(max(int(times[at]/max(times[len(times)-1], 1e-3)*outlineWidth), 0), outlineWidth-1)
	}
	for i, size := range bytes {
		// Every process is at least one unit high.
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
