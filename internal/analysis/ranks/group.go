package ranks

import (
	"cmp"
	"fmt"
	"slices"

	"whymem/internal/analysis/report"
	"whymem/internal/units"
)

const (
	// Ranks that do the same work differ in their peaks by less than this share and this size.
	samePeakShare = 0.25
	samePeak      = 64 * units.MiB
)

// group puts together the ranks with the same causes, line and about the same peak. Those with a problem come first,
// and among like groups the smaller, since it is the odd one that matters.
func group(all []report.Rank) []report.RankGroup {
	kind := func(r report.Rank) string {
		return fmt.Sprint(r.Verdict, slices.Sorted(slices.Values(r.Causes)), r.Site)
	}
	var alike [][]report.Rank
	for _, rank := range slices.SortedStableFunc(slices.Values(all), func(a, b report.Rank) int {
		return cmp.Or(cmp.Compare(kind(a), kind(b)), cmp.Compare(a.PeakBytes, b.PeakBytes))
	}) {
		if last := len(alike) - 1; last >= 0 {
			below := alike[last][len(alike[last])-1]
			isClose := float64(rank.PeakBytes-below.PeakBytes) <= max(samePeakShare*float64(below.PeakBytes), samePeak)
			if kind(below) == kind(rank) && isClose {
				alike[last] = append(alike[last], rank)
				continue
			}
		}
		alike = append(alike, []report.Rank{rank})
	}
	slices.SortStableFunc(alike, func(a, b []report.Rank) int {
		sickFirst := cmp.Compare(min(len(sickOf(b)), 1), min(len(sickOf(a)), 1))
		return cmp.Or(sickFirst, cmp.Compare(len(a), len(b)), cmp.Compare(b[0].PeakBytes, a[0].PeakBytes))
	})
	groups := make([]report.RankGroup, len(alike))
	for i, members := range alike {
		groups[i] = report.RankGroup{Ranks: numbersOf(members), Members: members}
	}
	return groups
}

func sickOf(all []report.Rank) []report.Rank {
	return slices.DeleteFunc(slices.Clone(all), func(r report.Rank) bool { return r.Verdict != report.Problem })
}

func numbersOf(all []report.Rank) []int {
	numbers := make([]int, len(all))
	for i, rank := range all {
		numbers[i] = rank.Rank
	}
	slices.Sort(numbers)
	return numbers
}
