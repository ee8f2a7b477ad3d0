package heap

import (
	"whymem/internal/capture/probeipc"
	"whymem/internal/sys/procfs"
)

// Runtimes reserve address space that they may never touch. Reading its pagemap costs as much as if it were full.

// emptyReadsPerTick bounds the reads of pagemap for empty blocks: about 2 ms, or four of the largest size.
const emptyReadsPerTick = 1024

// emptyBlocks is how far the rounds over a process's empty blocks have come.
type emptyBlocks struct {
	next int
	// reads counts those that found nothing since the mappings were last compared with the blocks.
	reads int
}

// measureEmpty looks again at the empty blocks in turn, as far as a tick's reads go.
func (r *Reader) measureEmpty(p *Process, counts func(procfs.Page) bool, sudden bool) {
	h := p.heap
	for left, reads := len(h.slots), 0; left > 0 && reads < emptyReadsPerTick; left-- {
		h.empty.next = (h.empty.next + 1) % len(h.slots)
		if s := &h.slots[h.empty.next]; s.isEmpty && !s.isReserved && s.isDue(sudden) {
			if made := r.measure(p, s, counts); s.isEmpty {
				reads += made
				h.empty.reads += made
			}
		}
	}
}

func readsFor(size uint64) int { return procfs.ShareReads(size, slicesFor(size)) }

// hasWastedReads is true once empty blocks have cost as much as a few readings of the mappings.
func (h *heap) hasWastedReads() bool { return h.empty.reads >= 8*emptyReadsPerTick }

// markReserved sets aside the empty mappings that are wholly PROT_NONE, and measures those that no longer are. Call it
// when the mappings have just been read.
func (r *Reader) markReserved(p *Process) {
	p.heap.empty.reads = 0
	for i := range p.heap.slots {
		s := &p.heap.slots[i]
		if s.Kind != probeipc.Mapped || !s.isEmpty {
			continue
		}
		wasReserved := s.isReserved
		s.isReserved = p.Maps.IsReserved(s.Address, s.Size)
		if wasReserved && !s.isReserved {
			r.measure(p, s, r.residencyTest(p))
		}
	}
}
