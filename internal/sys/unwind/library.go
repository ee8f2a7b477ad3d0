package unwind

import (
	"debug/elf"
	"encoding/binary"
	"slices"
	"sort"

	"github.com/go-delve/delve/pkg/dwarf/frame"
)

const (
	// indexHeader begins the .eh_frame_hdr that every linker writes: version 1, a relative pointer to .eh_frame, a count
	// of four bytes, and then pairs of four-byte offsets from the section's start.
	indexHeader                = 0x3b031b01
	countAt, pairsAt, pairSize = 8, 12, 8
	// longestEntry is beyond the rules of any real function.
	longestEntry = 1 << 20
)

var order = binary.LittleEndian

// library reads one function's rules at a time, since libtorch's would take 18 MB. Without a file it has none.
type library struct{ file *elf.File }

func openLibrary(path string) *library {
	file, _ := elf.Open(path)
	return &library{file}
}

func (l *library) close() {
	if l.file != nil {
		_ = l.file.Close()
	}
}

func (l *library) segment(matches func(*elf.Prog) bool) *elf.Prog {
	if at := slices.IndexFunc(l.file.Progs, matches); at >= 0 {
		return l.file.Progs[at]
	}
	return nil
}

// read returns zeros for what the file lacks.
func (l *library) read(address uint64, size uint32) []byte {
	data := make([]byte, size)
	if s := l.segment(func(s *elf.Prog) bool { return s.Type == elf.PT_LOAD && address-s.Vaddr < s.Filesz }); s != nil {
		_, _ = s.ReadAt(data, int64(address-s.Vaddr))
	}
	return data
}

func (l *library) number(address uint64) uint32 { return order.Uint32(l.read(address, 4)) }

// entry returns a CIE or an FDE, with its length.
func (l *library) entry(address uint64) []byte {
	return l.read(address, 4+min(max(l.number(address), 4), longestEntry))
}

// findEntry returns the address of the FDE of the last function that starts at or below an address, or 0.
func (l *library) findEntry(address uint64) uint64 {
	index := l.segment(func(s *elf.Prog) bool { return s.Type == elf.PT_GNU_EH_FRAME })
	if index == nil || l.number(index.Vaddr) != indexHeader {
		return 0
	}
	field := func(pair, at int) uint64 {
		return index.Vaddr + uint64(int32(l.number(index.Vaddr+uint64(pairsAt+pair*pairSize+at))))
	}
	above := sort.Search(int(l.number(index.Vaddr+countAt)), func(pair int) bool { return field(pair, 0) > address })
	if above == 0 {
		return 0
	}
	return field(above-1, pairSize/2)
}

// rulesAt returns the rules for the instruction at an offset in the file, or nil.
func (l *library) rulesAt(offset uint64) (rules *frame.FrameContext) {
	// The parser may panic on a damaged file, which must cost a stack and not the recording.
	defer func() { _ = recover() }()
	if l.file == nil {
		return nil
	}
	code := l.segment(func(s *elf.Prog) bool { return s.Type == elf.PT_LOAD && offset-s.Off < s.Filesz })
	if code == nil {
		return nil
	}
	address := offset - code.Off + code.Vaddr
	at := l.findEntry(address)
	if at == 0 {
		return nil
	}
	// The parser takes a whole section. It gets one in which the FDE, at its true address, follows its CIE.
	fde := l.entry(at)
	cie := l.entry(at + 4 - uint64(order.Uint32(fde[4:])))
	order.PutUint32(fde[4:], uint32(len(cie)+4))
	entries, err := frame.Parse(append(cie, fde...), order, 0, wordSize, at-uint64(len(cie)))
	if err != nil || len(entries) != 1 || !entries[0].Cover(address) {
		return nil
	}
	if rules, err = entries[0].EstablishFrame(address); err != nil {
		return nil
	}
	return rules
}
