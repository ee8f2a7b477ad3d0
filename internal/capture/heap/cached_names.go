package heap

import (
	"whymem/internal/capture/probeipc"
	"whymem/internal/capture/pyframes"
)

// C code makes a new string for each lookup of an attribute by name, and CPython's type cache keeps it until another
// takes its entry. The address picks the entry, and a sampled string has an address unlike the others. So it stays far
// longer than they do, and would pass for a leak of all that it stands for.

// The cache is 96 KiB to read and search, so a check waits for this many new samples, about 2 MiB.
const samplesPerCheck = 8

// cachedNames are the samples that only the type cache keeps, by serial.
type cachedNames struct {
	serials map[uint32]bool
	checked uint32
	cache   pyframes.TypeCache
}

// Blocks returns the table's slots, in which those samples are unused.
func (p *Process) Blocks(buffer []probeipc.Block) []probeipc.Block {
	blocks, names := p.Table.Blocks(buffer), &p.cachedNames
	frames := p.frames()
	if frames == nil {
		return blocks
	}
	fresh := map[uint64]bool{}
	for i := range blocks {
		if block := &blocks[i]; block.Kind == probeipc.Small && block.Serial > names.checked {
			fresh[block.Address] = true
		}
	}
	var found map[uint64]bool
	if len(fresh) >= samplesPerCheck {
		found, names.checked = frames.OnlyInTypeCache(&names.cache, fresh), p.Table.Header.Serial
	}
	serials := map[uint32]bool{}
	for i := range blocks {
		if block := &blocks[i]; block.Kind == probeipc.Small && (found[block.Address] || names.serials[block.Serial]) {
			serials[block.Serial], *block = true, probeipc.Block{}
		}
	}
	names.serials = serials
	return blocks
}
