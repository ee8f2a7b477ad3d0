package heap

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"whymem/internal/analysis/trend"
	"whymem/internal/capture/probeipc"
	"whymem/internal/record"
	"whymem/internal/units"
)

const (
	// largestPin is glibc's first threshold for mmap. A larger block that stays shows as live memory by itself.
	largestPin = 128 * units.KiB
	// The probe looks for pins once this much of the heap is free, and again at each doubling, for this much CPU time.
	// Healthy jobs seldom have so much.
	watchedSlack = 2 * trend.SmallestFinding
	watchCost    = 100 * time.Millisecond
)

// pinSearch is one process's.
type pinSearch struct {
	watchedAt int64
	// serials are those of the newest block at the last two looks, the earlier first.
	serials [2]uint32
}

func (p *Process) watchPins(slack int64) {
	if slack >= max(watchedSlack, 2*p.pins.watchedAt) {
		p.pins.watchedAt = slack
		p.Table.WatchPins(watchCost)
		p.copyStacks()
	}
}

// findPins charges the free heap to the small blocks that survive in it. Where the heap is full, their samples are at
// most one and a half intervals apart. So any more between two of them is free, and each gets half of it.
func (r *Reader) findPins(p *Process, heaps spans) []record.Pin {
	var blocks []*slot
	for i := range p.heap.slots {
		s := &p.heap.slots[i]
		if _, inHeap := heaps.find(s.Address); inHeap && s.Kind == probeipc.Malloc && s.source.Kind != "" {
			blocks = append(blocks, s)
		}
	}
	slices.SortFunc(blocks, func(a, b *slot) int { return cmp.Compare(a.Address, b.Address) })
	pins := map[record.StackID]record.Pin{}
	charge := func(s *slot, pinned, live int64) {
		if !r.Stacks.InLibraryImport(s.source.Stack) {
			pin := pins[s.source.Stack]
			pins[s.source.Stack] = record.Pin{Stack: s.source.Stack, Bytes: pin.Bytes + pinned, Live: pin.Live + live}
		}
	}
	var below *slot
	var liveBetween int64
	for _, s := range blocks {
		// A block that the last two looks did not see may be a temporary.
		if s.Size > largestPin || s.Serial > p.pins.serials[0] {
			liveBetween += int64(s.Weight)
			continue
		}
		if below != nil {
			if free := int64(heaps.within(span{below.Address, s.Address})) - liveBetween - p.Interval*3/2; free > p.Interval {
				charge(below, free/2, 0)
				charge(s, free/2, 0)
			}
		}
		charge(s, 0, int64(max(s.Weight, s.Size)))
		below, liveBetween = s, 0
	}
	p.pins.serials = [2]uint32{p.pins.serials[1], p.Table.Header.Serial}
	maps.DeleteFunc(pins, func(_ record.StackID, pin record.Pin) bool { return pin.Bytes == 0 })
	largest := slices.SortedFunc(maps.Values(pins), func(a, b record.Pin) int { return cmp.Compare(b.Bytes, a.Bytes) })
	if len(largest) > 0 && largest[0].Bytes >= trend.SmallestSite {
		r.Stacks.WritePackages()
	}
	return largest[:min(len(largest), maxBlamed)]
}

// within is how much of a range the spans cover.
func (s spans) within(whole span) (bytes uint64) {
	first, _ := s.find(whole.start)
	for _, part := range s[first:] {
		if part.start >= whole.end {
			break
		}
		bytes += min(part.end, whole.end) - max(part.start, whole.start)
	}
	return bytes
}
