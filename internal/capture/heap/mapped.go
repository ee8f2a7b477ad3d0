package heap

import (
	"iter"

	"whymem/internal/capture/probeipc"
	"whymem/internal/record"
	"whymem/internal/sys/procfs"
)

// fileBlocks yields the blocks of one kind that a process has, or that its ancestors had before they forked it.
func (r *Reader) fileBlocks(p *Process, kind probeipc.Kind) iter.Seq2[*Process, *slot] {
	return func(yield func(*Process, *slot) bool) {
		for owner := p; owner != nil; owner = r.parentOf(owner) {
			for i := range owner.heap.slots {
				if s := &owner.heap.slots[i]; s.Kind == kind && !yield(owner, s) {
					return
				}
			}
			if !owner.Forked {
				return
			}
		}
	}
}

// MappedBytes is the size of the data files that the probe has seen mapped.
func (r *Reader) MappedBytes(p *Process) (sum uint64) {
	for _, s := range r.fileBlocks(p, probeipc.File) {
		sum += s.Weight
	}
	return sum
}

// Mappers returns a function that gives the stack which mapped a data file, or which loaded a library.
func (r *Reader) Mappers(p *Process, libraries bool) func(procfs.Mapping) record.StackID {
	kind, known := probeipc.File, map[[2]uint64]record.StackID{}
	if libraries {
		kind = probeipc.Library
	}
	for owner, s := range r.fileBlocks(p, kind) {
		if m := p.Maps.Find(s.Address); m != nil && known[[2]uint64{m.Device, m.Inode}] == 0 {
			known[[2]uint64{m.Device, m.Inode}] = owner.Stack(s.Stack)
		}
	}
	return func(m procfs.Mapping) record.StackID {
		stack, found := known[[2]uint64{m.Device, m.Inode}]
		if !found && libraries && p.Table != nil && !p.Forked {
			return p.Stack(p.Table.Header.LastDlopen)
		}
		return stack
	}
}

// SetStatic replaces the bytes that libraries have written to their own data, by the stack of each library.
func (r *Reader) SetStatic(p *Process, written map[record.StackID]int64) {
	for source, amount := range p.heap.amounts {
		if source.Kind == record.Static {
			r.add(p.heap, source, -amount.Bytes, 0)
		}
	}
	unaccounted := p.unaccounted()
	for stack, bytes := range written {
		r.add(p.heap, record.Source{Kind: record.Static, Stack: stack}, bytes, 0)
	}
	// Until the first survey these bytes counted as outside the heap.
	if !p.heap.hasStatic {
		p.outside, p.heap.hasStatic = max(p.outside-(unaccounted-p.unaccounted()), 0), true
	}
}
