package ledger

import (
	"sort"

	"whymem/internal/analysis/trend"
	"whymem/internal/record"
)

const (
	// pageBytes is the size of the smallest page, which one fault copies.
	pageBytes = 4096
	// A fork's warm-up is over by this age, even on a busy machine.
	warmUpSeconds = 2
)

// copyReading is what a fork had copied after some number of faults, and its age then.
type copyReading struct{ faults, bytes, age float64 }

func (s *processState) noteCopies(usage record.Usage, age float64) {
	if len(s.copies) == 0 {
		s.copies = []copyReading{{}}
	}
	if reading := (copyReading{float64(usage.CopiedAt), float64(usage.Copied), age}); reading.faults > s.copies[len(s.copies)-1].faults {
		s.copies = append(s.copies, reading)
	}
}

// copiedAt estimates the bytes copied on write. Readings are rare, but every sample has the count of page faults,
// and each copy is one fault, so it interpolates by faults. After the last reading it extrapolates from the last two,
// until the count of faults has doubled.
func (s *processState) copiedAt(usage record.Usage) float64 {
	if len(s.copies) < 2 {
		return 0
	}
	faults := float64(usage.Faults)
	next := sort.Search(len(s.copies), func(i int) bool { return s.copies[i].faults >= faults })
	if next == len(s.copies) {
		// A fork copies much faster when it starts, so neither its first reading nor its warm-up is extrapolated.
		from, to := s.copies[next-2], s.copies[next-1]
		if next == 2 || to.bytes <= trend.ForkWarmUp && to.age < warmUpSeconds {
			return to.bytes
		}
		perFault := min(max((to.bytes-from.bytes)/(to.faults-from.faults), 0), pageBytes)
		further := min(faults-to.faults, to.faults)
		return min(to.bytes+further*perFault, max(to.bytes, float64(usage.Inherited)))
	}
	from, to := s.copies[max(next, 1)-1], s.copies[max(next, 1)]
	return from.bytes + (to.bytes-from.bytes)*(faults-from.faults)/(to.faults-from.faults)
}
