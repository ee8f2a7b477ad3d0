package collect

import (
	"whymem/internal/sys/procfs"
	"whymem/internal/units"
)

const (
	// smallestBurst is the least excess of a peak between two ticks that is worth a line in the recording.
	smallestBurst = 8 * units.MiB
	// mostBursting bounds the stacks that are checked at every tick.
	mostBursting = 16
)

// noteBurst catches a peak that came and went between two ticks.
func (c *Collector) noteBurst(p *process, before procfs.Status) {
	room := p.status.Peak - p.status.Resident()
	setRecord := p.status.Peak > before.Peak && p.status.Peak-max(p.status.Resident(), before.Resident()) >= smallestBurst
	switch {
	case p.table == nil && setRecord:
		p.burst = room
	case p.table != nil && setRecord:
		p.burstsBy = p.table.AbovePresent()
	case p.table != nil && p.heap.changed && room >= smallestBurst:
		p.burstsBy = p.repeatedBursts()
	}
	var allocated int64
	for stack, bytes := range p.burstsBy {
		if allocated += bytes; bytes >= smallestBurst && len(p.bursting) < mostBursting {
			p.bursting[stack] = true
		}
	}
	if p.table != nil {
		p.burst = min(room, allocated) // more would be untouched blocks, or pages of files
	}
	if p.table != nil && p.heap.changed {
		p.table.ResetPeak()
	}
}

// repeatedBursts finds the peaks after the first, which the kernel's high-water mark does not show. A peak that comes
// with every epoch is then seen to be usual. Only stacks that are known to touch their blocks are believed.
func (p *process) repeatedBursts() map[uint32]int64 {
	excess := map[uint32]int64{}
	for stack := range p.bursting {
		if node, ok := p.table.Node(stack); ok && node.Epoch == p.table.Header.Epoch && node.AtPeak-node.Live >= smallestBurst {
			excess[stack] = node.AtPeak - node.Live
		}
	}
	return excess
}
