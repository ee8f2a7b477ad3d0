package probeipc

import "unsafe"

// CopyStacks begins a round in which the probe copies the native stacks of new blocks.
func (t *Table) CopyStacks() {
	t.copyRound++
	write(t, unsafe.Offsetof(at.control)+unsafe.Offsetof(at.control.copyRound), uint64(t.copyRound))
}

// StackCopies returns the copies by place. Those of other rounds, and of freed blocks, are among them.
func (t *Table) StackCopies() []StackCopy {
	return read[StackCopy](t, nil, unsafe.Offsetof(at.stackCopies), 0, maxStackCopies)
}

// StackWords returns what was copied, from SP upward, or nil if the place has been used again.
func (t *Table) StackWords(place int, copied StackCopy) []uint64 {
	words := read[uint64](t, nil, unsafe.Offsetof(at.stackWords), place*maxStackWords, min(int(copied.Words), maxStackWords))
	if now := t.StackCopies(); len(now) == 0 || now[place] != copied {
		return nil
	}
	return words
}
