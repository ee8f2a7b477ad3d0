package suite

import (
	"slices"

	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/report"
	"whymem/internal/analysis/trend"
	"whymem/internal/record"
)

// withUnsampled adds the small objects that a test made while sampling rested. They go with what was sampled of the
// same test, such as the list that holds them. Without that nothing tells a leak from garbage, so only much is a pile.
func withUnsampled(sampled []Left, line record.SuiteLine) []Left {
	all, byTest := slices.Clone(sampled), map[string][]Left{}
	for _, left := range sampled {
		byTest[left.Span.Name] = append(byTest[left.Span.Name], left)
	}
	rises := slices.DeleteFunc(slices.Clone(line.Kept.Unsampled), func(u record.Unsampled) bool { return u.Bytes <= 0 })
	for _, ofTest := range ledger.Grouped(rises, func(u record.Unsampled) string { return u.Span.Name }) {
		var sum int64
		for _, rise := range ofTest {
			sum += rise.Bytes
		}
		name := ofTest[0].Span.Name
		if seen := Bytes(byTest[name]); seen >= trend.Noise {
			for _, left := range byTest[name] {
				left.Bytes, left.Blocks, left.IsUnsampled = int64(float64(sum)*float64(left.Bytes)/float64(seen)), 0, true
				if left.Bytes > 0 {
					all = append(all, left)
				}
			}
			continue
		}
		for _, rise := range ofTest {
			left := Left{Span: rise.Span, Process: line.Process, IsUnsampled: true, holder: "from " + name}
			left.Kind, left.Bytes = record.Small, rise.Bytes
			if sum < trend.SmallestFinding {
				left.notCounted = report.Unsampled
			}
			all = append(all, left)
		}
	}
	return all
}
