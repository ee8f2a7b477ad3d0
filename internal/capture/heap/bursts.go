package heap

import (
	"whymem/internal/sys/procfs"
	"whymem/internal/units"
)

const (
	// smallestBurst is the least excess of a peak between two ticks that is worth a line in the recording.
	smallestBurst = 8 * units.MiB
	// maxBursting bounds the stacks that are checked at every tick.
	maxBursting = 16
)

// noteBurst catches a peak that came and went between two ticks.
func (r *Reader) noteBurst(p *Process, before procfs.Status) {
	space := p.Status.Peak - p.Status.Resident()
	isNewPeak := p.Status.Peak > before.Peak && p.Status.Peak-max(p.Status.Resident(), before.Resident()) >= smallestBurst
	switch {
	case p.Table == nil && isNewPeak:
		p.burst = space
	case p.Table != nil && isNewPeak:
		p.burstsBy = p.Table.AbovePresent()
	case p.Table != nil && p.heap.changed && space >= smallestBurst:
		p.burstsBy = p.repeatedBursts()
	}
	var allocated int64
	for stack, bytes := range p.burstsBy {
		allocated += bytes
		if bytes >= smallestBurst && len(p.bursting) < maxBursting {
			p.bursting[stack] = true
		}
	}
	if p.Table != nil {
		p.burstAt = uint32(p.Table.Header.PeakStack)
		p.burst = min(space, allocated) // more would be untouched blocks, or pages of files
	}
	if p.Table != nil && p.heap.changed {
		p.Table.ResetPeak()
	}
}

// repeatedBursts finds the peaks after the first, which the kernel's high-water mark does not show. A peak that comes
// with every epoch is then seen to be usual. Only stacks that are known to touch their blocks count.
func (p *Process) repeatedBursts() map[uint32]int64 {
	excess := map[uint32]int64{}
	for stack := range p.bursting {
		if node, ok := p.Table.Node(stack); ok && node.Epoch == p.Table.Header.Epoch && node.AtPeak-node.Live >= smallestBurst {
			excess[stack] = node.AtPeak - node.Live
		}
	}
	return excess
}
