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
	// IsFreed is set if it was gone after the last test.
	IsFreed bool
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
	for _, readings := range readingsByProcess(l) {
		atEnd, atMost = append(atEnd, readings[len(readings)-1].parts...), append(atMost, mostBefore(readings)...)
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
		piles = append(piles, Pile{Parts: parts})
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

// reading is what one process had left at one moment.
type reading struct {
	record.SuiteLine
	parts []Left
}

// readingsByProcess takes the holders for a reading without a census from those with one, in any process.
func readingsByProcess(l *ledger.Ledger) [][]reading {
	var readings []reading
	var censused []Left
	for _, line := range l.Suite {
		if line.Kept == nil {
			continue
		}
		readings = append(readings, reading{SuiteLine: line})
		if line.Kept.Status != "" {
			parts := leftIn(l, line, nil)
			readings[len(readings)-1].parts, censused = parts, append(censused, parts...)
		}
	}
	for i := range readings {
		r := &readings[i]
		if r.Kept.Status == "" {
			r.parts = leftIn(l, r.SuiteLine, censused)
		}
		if r.Kept.Moment != record.AfterTests { // a fixture that is still set up has every right to its memory
			r.parts = slices.DeleteFunc(r.parts, func(left Left) bool { return left.Span.IsFixture() })
		}
	}
	byProcess := ledger.Grouped(readings, func(r reading) int { return r.Process })
	for _, its := range byProcess {
		last := its[len(its)-1]
		for i := range last.parts {
			last.parts[i].IsCutShort = last.Kept.Moment != record.AfterTests
		}
	}
	return byProcess
}

// mostBefore is the most that tests had left with each holder, at any reading but the last.
func mostBefore(readings []reading) (largest []Left) {
	most := map[string][]Left{}
	for _, r := range readings[:len(readings)-1] {
		for _, parts := range byHolder(slices.DeleteFunc(slices.Clone(r.parts), func(left Left) bool { return left.notCounted != "" })) {
			if holder := parts[0].holder; Bytes(parts) > Bytes(most[holder]) {
				most[holder] = parts
			}
		}
	}
	for _, holder := range slices.Sorted(maps.Keys(most)) {
		largest = append(largest, most[holder]...)
	}
	return largest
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
