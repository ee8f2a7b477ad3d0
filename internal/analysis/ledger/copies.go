package ledger

import (
	"sort"

	"whymem/internal/record"
)

// pageBytes is the least that one fault can copy.
const pageBytes = 4096

// copyReading is what a fork had copied after some number of faults.
type copyReading struct{ faults, bytes float64 }

func (b *book) noteCopies(usage record.Usage) {
	if len(b.copies) == 0 {
		b.copies = []copyReading{{}}
	}
	if reading := (copyReading{float64(usage.CopiedAt), float64(usage.Copied)}); reading.faults > b.copies[len(b.copies)-1].faults {
		b.copies = append(b.copies, reading)
	}
}

// copiedAt fills the time between measurements, which are rare, by the count of faults, which every sample has:
// each copy is one fault. After the last measurement it carries on as between the last two, for as many faults
// again as it had seen.
func (b *book) copiedAt(usage record.Usage) float64 {
	if len(b.copies) < 2 {
		return 0
	}
	faults := float64(usage.Faults)
	next := sort.Search(len(b.copies), func(i int) bool { return b.copies[i].faults >= faults })
	if next == len(b.copies) {
		// A fork's first moments are no guide to the rest of its life.
		from, to := b.copies[next-2], b.copies[next-1]
		if next == 2 {
			return to.bytes
		}
		perFault := min(max((to.bytes-from.bytes)/(to.faults-from.faults), 0), pageBytes)
		further := min(faults-to.faults, to.faults)
		return min(to.bytes+further*perFault, max(to.bytes, float64(usage.Inherited)))
	}
	from, to := b.copies[max(next, 1)-1], b.copies[max(next, 1)]
	return from.bytes + (to.bytes-from.bytes)*(faults-from.faults)/(to.faults-from.faults)
}
