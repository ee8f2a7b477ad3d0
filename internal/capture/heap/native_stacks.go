package heap

import (
	"whymem/internal/capture/probeipc"
	"whymem/internal/record"
	"whymem/internal/sys/unwind"
)

const (
	// A block has stayed once two looks have seen it. The first two are this many seconds apart, and each later gap is
	// twice as long, which leaves a job's longer-lived temporaries time to go.
	firstCopyGap  = 0.25
	looksPerRound = 7
)

// stackCopies is one process's round of copying.
type stackCopies struct {
	// isAsked is set while a new round waits for the present one to have some result.
	isAsked    bool
	looksLeft  int
	gap, dueAt float64
	// seen counts the looks at which each block was live, by its serial.
	seen map[uint32]int
}

// copyStacks asks for native stacks. They are of use only where memory grows, so a healthy job copies none.
func (p *Process) copyStacks() { p.copies.isAsked = true }

// unwindCopies records the native stacks of the blocks that have stayed.
func (r *Reader) unwindCopies(p *Process) {
	c := &p.copies
	if r.Tree.Now < c.dueAt {
		return
	}
	if c.looksLeft > 0 {
		r.ReadMaps(p)
		r.Stacks.WriteUnwound(p.unwindStayed())
		c.looksLeft, c.dueAt, c.gap = c.looksLeft-1, r.Tree.Now+c.gap, 2*c.gap
	}
	if c.isAsked && c.looksLeft <= looksPerRound/2 {
		p.Table.CopyStacks()
		*c = stackCopies{looksLeft: looksPerRound, gap: firstCopyGap, dueAt: r.Tree.Now + firstCopyGap, seen: c.seen}
	}
}

func (p *Process) unwindStayed() (stacks map[record.StackID][][]unwind.Frame) {
	stacks = map[record.StackID][][]unwind.Frame{}
	unwinder := unwind.New(p.Maps)
	defer unwinder.Close()
	seen := map[uint32]int{}
	for place, copied := range p.Table.StackCopies() {
		block := p.heap.live(copied.Slot, copied.Serial)
		if block == nil {
			continue
		}
		if seen[copied.Serial] = p.copies.seen[copied.Serial] + 1; seen[copied.Serial] == 2 {
			frames := unwinder.Unwind(unwind.Registers{PC: copied.PC, SP: copied.SP, FP: copied.FP}, p.Table.StackWords(place, copied))
			stacks[block.source.Stack] = append(stacks[block.source.Stack], frames)
		}
	}
	p.copies.seen = seen
	return stacks
}

// live returns a block that the last reading saw, or nil.
func (h *heap) live(index, serial uint32) *slot {
	if int(index) >= len(h.slots) || h.slots[index].Serial != serial || h.slots[index].Kind == probeipc.Unused {
		return nil
	}
	return &h.slots[index]
}
