// Package elfsym names the function, and where it can the source line, at an offset in an ELF file.
package elfsym

import (
	"bufio"
	"bytes"
	"debug/dwarf"
	"debug/elf"
	"io"
	"strings"

	"github.com/ianlancetaylor/demangle"
)

const (
	// maxDebugInfo bounds the DWARF that is loaded for a line number: all of it has to fit in the recorder's memory.
	maxDebugInfo = 8 << 20
	// A name is cut at this length, mangled or not. A few bytes can stand for a very long one.
	longestNameBits = 11
	longestName     = 1 << longestNameBits
)

// Location is what could be found; any field may be empty.
type Location struct {
	Function, File string
	Line           int
}

// Lookup describes the calls that return to some offsets. It reads the symbols once for them all.
func Lookup(path string, offsets []uint64, withLines bool) (locations []Location) {
	// debug/elf and debug/dwarf may panic on a damaged file, which must cost a name and not the recording.
	defer func() { _ = recover() }()
	locations = make([]Location, len(offsets))
	file, err := elf.Open(path)
	if err != nil {
		return locations
	}
	defer file.Close()
	calls := make([]uint64, len(offsets))
	for i, offset := range offsets {
		for _, segment := range file.Progs {
			if segment.Type == elf.PT_LOAD && offset > 0 && offset-segment.Off < segment.Filesz {
				calls[i] = offset - segment.Off + segment.Vaddr - 1
			}
		}
	}
	findFunctions(file, calls, locations)
	if withLines {
		findLines(file, calls, locations)
	}
	return locations
}

// findFunctions streams the symbol tables, since libtorch's would take 30 MiB as a slice.
func findFunctions(file *elf.File, addresses []uint64, locations []Location) {
	left := len(addresses)
	for _, section := range file.Sections {
		isTable := section.Type == elf.SHT_SYMTAB || section.Type == elf.SHT_DYNSYM
		if !isTable || file.Class != elf.ELFCLASS64 || int(section.Link) >= len(file.Sections) {
			continue
		}
		symbols := bufio.NewReaderSize(section.Open(), 64<<10)
		entry := make([]byte, elf.Sym64Size)
		for _, err := io.ReadFull(symbols, entry); err == nil && left > 0; _, err = io.ReadFull(symbols, entry) {
			start, size := file.ByteOrder.Uint64(entry[8:]), file.ByteOrder.Uint64(entry[16:])
			for i, address := range addresses {
				if address-start < size && elf.ST_TYPE(entry[4]) == elf.STT_FUNC && locations[i].Function == "" {
					mangled := name(file.Sections[section.Link], file.ByteOrder.Uint32(entry))
					locations[i].Function = demangle.Filter(mangled, demangle.NoParams, demangle.NoTemplateParams, demangle.MaxLength(longestNameBits))
					left--
				}
			}
		}
	}
}

func name(names *elf.Section, offset uint32) string {
	reader := names.Open()
	if _, err := reader.Seek(int64(offset), io.SeekStart); err != nil {
		return ""
	}
	text := make([]byte, longestName)
	n, _ := io.ReadFull(reader, text)
	text, _, _ = bytes.Cut(text[:n], []byte{0})
	return string(text)
}

func findLines(file *elf.File, addresses []uint64, locations []Location) {
	var size uint64
	for _, section := range file.Sections {
		if strings.Contains(section.Name, ".debug_") || strings.Contains(section.Name, ".zdebug_") {
			size += min(section.Size, maxDebugInfo+1)
		}
	}
	if file.Section(".debug_info") == nil || size > maxDebugInfo {
		return
	}
	data, err := file.DWARF()
	if err != nil {
		return
	}
	for i, address := range addresses {
		unit, err := data.Reader().SeekPC(address)
		if err != nil {
			continue
		}
		var entry dwarf.LineEntry
		if lines, err := data.LineReader(unit); err == nil && lines != nil && lines.SeekPC(address, &entry) == nil && entry.File != nil {
			locations[i].File, locations[i].Line = entry.File.Name, entry.Line
		}
	}
}
