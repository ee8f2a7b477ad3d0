package suite

import (
	"cmp"
	"maps"
	"slices"

	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/report"
	"whymem/internal/analysis/trend"
	"whymem/internal/record"
)

const (
	// SmallestPile is the least that one holder must keep. It is 32 samples, and above the caches of the standard library.
	SmallestPile = trend.SmallestSite
	// Memory that is freed in the end has piled up only if this many tests added to it. Fewer may be a load on first use,
	// or a result that the next test replaces.
	minAddingTests = 3
)

// Pile is what the spans of all processes have left with one holder.
type Pile struct {
	Parts []Left
	// IsFreed is set if it was gone after the last test, and IsCutShort if a process died before that could be seen.
	IsFreed, IsCutShort bool
}

// Bytes is the sum of some parts.
func Bytes(parts []Left) (sum int64) {
	for _, part := range parts {
		sum += part.Bytes
	}
	return sum
}

func byHolder(parts []Left) [][]Left {
	return ledger.Grouped(parts, func(left Left) string { return left.holder })
}

// Sort returns the piles, largest first and those that were freed last, and all else that stayed to the end.
func Sort(l *ledger.Ledger) (piles []Pile, notCounted []report.NotCounted) {
	var atEnd, atMost []Left
	hasDied := map[int]bool{}
	for _, lines := range ledger.Grouped(l.Suite, func(line record.SuiteLine) int { return line.Process }) {
		last, largest, isFinished := replay(l, lines)
		atEnd, atMost, hasDied[lines[0].Process] = append(atEnd, last...), append(atMost, largest...), !isFinished
	}
	others, stays := map[report.NotCountedKind][]Left{}, map[string]bool{}
	for _, left := range atEnd {
		others[left.notCounted] = append(others[left.notCounted], left)
	}
	for _, parts := range byHolder(others[""]) {
		if Bytes(parts) < SmallestPile {
			others[report.Scattered] = append(others[report.Scattered], parts...)
			continue
		}
		stays[parts[0].holder] = true
		piles = append(piles, Pile{Parts: parts, IsCutShort: slices.ContainsFunc(parts, func(left Left) bool { return hasDied[left.Process] })})
	}
	for _, parts := range byHolder(atMost) {
		if !stays[parts[0].holder] && hasPiledUp(parts) {
			piles = append(piles, Pile{Parts: parts, IsFreed: true})
		}
	}
	rank := map[bool]int{true: 1}
	slices.SortStableFunc(piles, func(a, b Pile) int {
		return cmp.Or(rank[a.IsFreed]-rank[b.IsFreed], cmp.Compare(Bytes(b.Parts), Bytes(a.Parts)))
	})
	delete(others, "")
	return piles, summed(others)
}

// replay returns what one process had left at its end, and the most that tests had left with each holder before.
func replay(l *ledger.Ledger, lines []record.SuiteLine) (last, largest []Left, isFinished bool) {
	most := map[string][]Left{}
	var censused []Left
	for _, line := range lines {
		if line.Kept == nil {
			continue
		}
		last, isFinished = leftIn(l, line, censused), line.Kept.Moment == record.AfterTests
		if line.Kept.Status != "" {
			censused = last
		}
		if !isFinished { // a fixture that is still set up has every right to its memory
			last = slices.DeleteFunc(slices.Clone(last), func(left Left) bool { return left.Span.IsFixture() })
		}
		if line.Kept.Moment != record.BetweenTests {
			continue
		}
		for _, parts := range byHolder(slices.DeleteFunc(slices.Clone(last), func(left Left) bool { return left.notCounted != "" })) {
			if holder := parts[0].holder; Bytes(parts) > Bytes(most[holder]) {
				most[holder] = parts
			}
		}
	}
	for _, holder := range slices.Sorted(maps.Keys(most)) {
		largest = append(largest, most[holder]...)
	}
	return last, largest, isFinished
}

// hasPiledUp is true if, in some process, enough is left without the largest tests, of which any one may have loaded it.
func hasPiledUp(parts []Left) bool {
	var rest int64
	for _, ofProcess := range ledger.Grouped(parts, func(left Left) int { return left.Process }) {
		var sizes []int64
		for _, ofTest := range ledger.Grouped(ofProcess, func(left Left) record.Span { return left.Span }) {
			sizes = append(sizes, Bytes(ofTest))
		}
		slices.Sort(sizes)
		for _, size := range sizes[:max(len(sizes)-(minAddingTests-1), 0)] {
			rest += size
		}
	}
	return rest >= SmallestPile
}

func summed(others map[report.NotCountedKind][]Left) (sums []report.NotCounted) {
	for _, kind := range slices.Sorted(maps.Keys(others)) {
		sum := report.NotCounted{Kind: kind, Bytes: Bytes(others[kind])}
		largest := slices.MaxFunc(byHolder(others[kind]), func(a, b []Left) int { return cmp.Compare(Bytes(a), Bytes(b)) })
		if 2*Bytes(largest) > sum.Bytes {
			sum.Largest = largest[0].holder
		}
		sums = append(sums, sum)
	}
	slices.SortStableFunc(sums, func(a, b report.NotCounted) int { return cmp.Compare(b.Bytes, a.Bytes) })
	return sums
}
