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

// copyReadings are one fork's, in order. The first is its birth.
type copyReadings []copyReading

// latest is zero for a process that has none.
func (c copyReadings) latest() (last copyReading) {
	if len(c) > 0 {
		last = c[len(c)-1]
	}
	return last
}

// siblings are the forks that one process makes at one line.
type siblings struct {
	group  *SpawnGroup
	parent int
}

// passOnCopies keeps, of the forks that have ended, the readings that reach furthest.
func (b *builder) passOnCopies(ended *processState) {
	if key := (siblings{ended.Group, ended.Parent}); ended.copies.latest().faults > b.earlierCopies[key].latest().faults {
		b.earlierCopies[key] = ended.copies
	}
}

func (s *processState) noteCopies(usage record.Usage, age float64) {
	if len(s.copies) == 0 {
		s.copies = copyReadings{{}}
	}
	// A reading counts inherited pages that the fork has let go of, as at its exit, since its parent still has them.
	released := max(usage.Inherited-usage.Anon-usage.Swap, 0)
	if reading := (copyReading{float64(usage.CopiedAt), float64(max(usage.Copied-released, 0)), age}); reading.faults > s.copies.latest().faults {
		s.copies = append(s.copies, reading)
	}
}

// copiedAt estimates the bytes copied on write. Workers that are forked anew for each epoch are seldom measured. So one
// with no reading after its warm-up is taken to copy as an earlier one did, as far as its page faults allow.
func (s *processState) copiedAt(usage record.Usage) float64 {
	own, last := s.copies.at(usage), s.copies.latest()
	if last.age >= warmUpSeconds || float64(usage.Faults) <= last.faults {
		return own
	}
	possible := usage.Faults*pageBytes - max(usage.Anon-usage.Inherited, 0)
	return max(own, min(s.predecessor.at(usage), s.predecessor.latest().bytes, float64(min(possible, usage.Inherited))))
}

// at is the bytes after a sample's page faults. Readings are rare, but every sample has the count of page faults,
// and each copy is one fault, so it interpolates by faults. After the last reading it extrapolates from the last two,
// until the count of faults has doubled.
func (c copyReadings) at(usage record.Usage) float64 {
	if len(c) < 2 {
		return 0
	}
	faults := float64(usage.Faults)
	next := sort.Search(len(c), func(i int) bool { return c[i].faults >= faults })
	if next == len(c) {
		// A fork copies much faster when it starts, so neither its first reading nor its warm-up is extrapolated.
		from, to := c[next-2], c[next-1]
		if next == 2 || to.bytes <= trend.ForkWarmUp && to.age < warmUpSeconds {
			return to.bytes
		}
		perFault := min(max((to.bytes-from.bytes)/(to.faults-from.faults), 0), pageBytes)
		further := min(faults-to.faults, to.faults)
		return min(to.bytes+further*perFault, max(to.bytes, float64(usage.Inherited)))
	}
	from, to := c[max(next, 1)-1], c[max(next, 1)]
	return from.bytes + (to.bytes-from.bytes)*(faults-from.faults)/(to.faults-from.faults)
}
