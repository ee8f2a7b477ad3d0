package ranks

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"whymem/internal/analysis/diagnose"
	"whymem/internal/units"
)

const (
	// Ranks that do the same work differ in their peaks by less than this share and this size.
	samePeakShare = 0.25
	samePeak      = 64 * units.MiB
	// A label names this many runs of ranks, and counts the rest.
	mostRuns = 4
)

// group puts together the ranks with the same causes, line and about the same peak. Those with a problem come first,
// and among like groups the smaller, since it is the odd one that matters.
func group(all []diagnose.Rank) []diagnose.RankGroup {
	kind := func(r diagnose.Rank) string {
		return fmt.Sprint(r.Verdict, slices.Sorted(slices.Values(r.Causes)), r.Site)
	}
	var alike [][]diagnose.Rank
	for _, rank := range slices.SortedStableFunc(slices.Values(all), func(a, b diagnose.Rank) int {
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
		alike = append(alike, []diagnose.Rank{rank})
	}
	slices.SortStableFunc(alike, func(a, b []diagnose.Rank) int {
		sickFirst := cmp.Compare(min(len(sickOf(b)), 1), min(len(sickOf(a)), 1))
		return cmp.Or(sickFirst, cmp.Compare(len(a), len(b)), cmp.Compare(b[0].PeakBytes, a[0].PeakBytes))
	})
	groups := make([]diagnose.RankGroup, len(alike))
	for i, members := range alike {
		groups[i] = diagnose.RankGroup{Ranks: numbersOf(members), Label: label(numbersOf(members)), Summary: summarise(members)}
		if len(members) == 1 {
			groups[i].Label += " on " + members[0].Host
		}
	}
	return groups
}

// summarise takes ranks in order of their peaks.
func summarise(members []diagnose.Rank) string {
	first := members[0]
	var growths []int64
	for _, member := range members {
		growths = append(growths, member.GrowthBytes)
	}
	peaks := "peak " + units.Range(first.PeakBytes, members[len(members)-1].PeakBytes)
	switch {
	case first.Verdict == diagnose.Inconclusive:
		return "too short to judge, " + peaks
	case len(first.Causes) == 0:
		return string(first.Verdict) + ", " + peaks
	}
	causes := strings.Join(first.Causes, " and ")
	if first.Site != "" {
		causes += " at " + first.Site
	}
	if most := slices.Max(growths); most >= units.MiB {
		causes += ", +" + units.Range(slices.Min(growths), most)
	}
	return causes + ", " + peaks
}

func sickOf(all []diagnose.Rank) []diagnose.Rank {
	return slices.DeleteFunc(slices.Clone(all), func(r diagnose.Rank) bool { return r.Verdict != diagnose.Problem })
}

func numbersOf(all []diagnose.Rank) []int {
	numbers := make([]int, len(all))
	for i, rank := range all {
		numbers[i] = rank.Rank
	}
	slices.Sort(numbers)
	return numbers
}

// label writes numbers, which are in order, as "ranks 0-2, 5".
func label(numbers []int) string {
	if len(numbers) == 1 {
		return fmt.Sprint("rank ", numbers[0])
	}
	var runs []string
	for len(numbers) > 0 && len(runs) < mostRuns {
		length := 1
		for length < len(numbers) && numbers[length] == numbers[0]+length {
			length++
		}
		if runs = append(runs, fmt.Sprint(numbers[0])); length > 1 {
			runs[len(runs)-1] += fmt.Sprint("-", numbers[length-1])
		}
		numbers = numbers[length:]
	}
	text := "ranks " + strings.Join(runs, ", ")
	if len(numbers) > 0 {
		text += " and " + units.Count(int64(len(numbers))) + " more"
	}
	return text
}

// subject begins a headline with the ranks that have a problem.
func subject(sick []diagnose.Rank, count int) string {
	switch len(sick) {
	case count:
		return "in all " + units.Plural(count, "rank", "ranks") + ", "
	case 1:
		return fmt.Sprintf("rank %d on %s differs: ", sick[0].Rank, sick[0].Host)
	default:
		return label(numbersOf(sick)) + " differ: "
	}
}
