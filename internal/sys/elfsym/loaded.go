package elfsym

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"io"
	"os"
)

// maxTable is far above the symbols and names that any interpreter or libc exports.
const maxTable = 32 << 20

// Loaded is a program or a library as it lies in a process's memory. Its file may have been upgraded since.
type Loaded struct {
	Machine elf.Machine
	// Exports has the address of each function.
	Exports map[string]uint64
	// PaddingStart and PaddingEnd bound what is left of the last page of its code.
	PaddingStart, PaddingEnd uint64
}

type memoryReader struct {
	io.ReaderAt
	err error
}

func readAll[T any](memory *memoryReader, address, count uint64) []T {
	size := count * uint64(binary.Size(*new(T)))
	if count > maxTable || size > maxTable {
		memory.err = errors.New("a table is too large")
		count = 0
	}
	items := make([]T, count)
	if memory.err == nil {
		memory.err = binary.Read(io.NewSectionReader(memory, int64(address), int64(size)), binary.LittleEndian, items)
	}
	return items
}

// ReadLoaded reads the one whose first byte is at start.
func ReadLoaded(process io.ReaderAt, start uint64) (Loaded, error) {
	memory, page := &memoryReader{ReaderAt: process}, uint64(os.Getpagesize())
	header := readAll[elf.Header64](memory, start, 1)[0]
	loaded := Loaded{Machine: elf.Machine(header.Machine), Exports: map[string]uint64{}}
	if !bytes.HasPrefix(header.Ident[:], []byte(elf.ELFMAG)) || elf.Class(header.Ident[elf.EI_CLASS]) != elf.ELFCLASS64 {
		return loaded, memory.err
	}
	bias, tags := start, map[elf.DynTag]uint64{}
	if elf.Type(header.Type) == elf.ET_EXEC {
		bias = 0
	}
	for _, segment := range readAll[elf.Prog64](memory, start+header.Phoff, uint64(header.Phnum)) {
		switch address := bias + segment.Vaddr; {
		case elf.ProgType(segment.Type) == elf.PT_DYNAMIC:
			for _, entry := range readAll[elf.Dyn64](memory, address, segment.Memsz/uint64(binary.Size(elf.Dyn64{}))) {
				tags[elf.DynTag(entry.Tag)] = entry.Val
			}
		case elf.ProgType(segment.Type) != elf.PT_LOAD:
		case elf.ProgFlag(segment.Flags)&elf.PF_X != 0:
			loaded.PaddingStart = address + segment.Memsz
			loaded.PaddingEnd = (loaded.PaddingStart + page - 1) &^ (page - 1)
		case address < loaded.PaddingEnd:
			loaded.PaddingEnd = loaded.PaddingStart
		}
	}
	// glibc relocates these in place, and musl does not.
	table := func(tag elf.DynTag) uint64 {
		if value := tags[tag]; value != 0 && value < bias {
			return bias + value
		}
		return tags[tag]
	}
	names := readAll[byte](memory, table(elf.DT_STRTAB), tags[elf.DT_STRSZ])
	for _, symbol := range readAll[elf.Sym64](memory, table(elf.DT_SYMTAB), countSymbols(memory, table(elf.DT_HASH), table(elf.DT_GNU_HASH))) {
		if elf.ST_TYPE(symbol.Info) == elf.STT_FUNC && elf.SectionIndex(symbol.Shndx) != elf.SHN_UNDEF && int(symbol.Name) < len(names) {
			name, _, _ := bytes.Cut(names[symbol.Name:], []byte{0})
			loaded.Exports[string(name)] = bias + symbol.Value
		}
	}
	return loaded, memory.err
}

// countSymbols goes by a hash table, since nothing else in memory tells.
func countSymbols(memory *memoryReader, oldHash, gnuHash uint64) uint64 {
	if oldHash != 0 {
		return uint64(readAll[uint32](memory, oldHash, 2)[1])
	} else if gnuHash == 0 {
		return 0
	}
	// Four words, a Bloom filter, the buckets, and a hash for each symbol, in which bit 0 ends a bucket.
	header := readAll[uint32](memory, gnuHash, 4)
	buckets, first, last := gnuHash+16+8*uint64(header[2]), uint64(header[1]), uint64(0)
	for _, bucket := range readAll[uint32](memory, buckets, uint64(header[0])) {
		last = max(last, uint64(bucket))
	}
	for last >= first && memory.err == nil && readAll[uint32](memory, buckets+4*(uint64(header[0])+last-first), 1)[0]&1 == 0 {
		last++
	}
	return last + 1
}
