package html

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"whymem/internal/analysis/report"
)

// A job can have thousands of ranks. Those that are listed are the worst.
const maxRanks, maxNamedRanks = 100, 8

// ranks is the tasks of a merged report, with the number that each list leaves out.
type ranks struct {
	Groups                          []report.RankGroup
	Nodes                           []report.Node
	Each                            []report.Rank
	MoreGroups, MoreNodes, MoreEach int
}

// ranksOf is nil for a job of one rank.
func ranksOf(rep *report.Report) *ranks {
	if len(rep.LeadRanks) == 0 {
		return nil
	}
	all := slices.Clone(rep.Ranks)
	slices.SortStableFunc(all, func(a, b report.Rank) int {
		return cmp.Or(cmp.Compare(len(b.Causes), len(a.Causes)), cmp.Compare(b.GrowthBytes, a.GrowthBytes))
	})
	r := &ranks{Groups: first(rep.RankGroups, shownParts), Nodes: first(rep.Nodes, shownParts), Each: first(all, maxRanks)}
	r.MoreGroups, r.MoreNodes, r.MoreEach = len(rep.RankGroups)-len(r.Groups), len(rep.Nodes)-len(r.Nodes), len(all)-len(r.Each)
	return r
}

// rankNames is "rank 3", or "ranks 0, 1, 2".
func rankNames(numbers []int) string {
	if len(numbers) == 1 {
		return fmt.Sprint("rank ", numbers[0])
	}
	var names []string
	for _, number := range first(numbers, maxNamedRanks) {
		names = append(names, strconv.Itoa(number))
	}
	if more := len(numbers) - len(names); more > 0 {
		return fmt.Sprintf("ranks %s and %d more", strings.Join(names, ", "), more)
	}
	return "ranks " + strings.Join(names, ", ")
}
