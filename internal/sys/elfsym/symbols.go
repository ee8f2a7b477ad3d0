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

// Lookup describes the call that returns to offset.
func Lookup(path string, offset uint64, withLine bool) Location {
	// debug/elf and debug/dwarf may panic on a damaged file, which must cost a name and not the recording.
	defer func() { _ = recover() }()
	if offset == 0 {
		return Location{}
	}
	file, err := elf.Open(path)
	if err != nil {
		return Location{}
	}
	defer file.Close()
	for _, segment := range file.Progs {
		if segment.Type == elf.PT_LOAD && offset >= segment.Off && offset < segment.Off+segment.Filesz {
			call := offset - segment.Off + segment.Vaddr - 1
			var location Location
			if withLine {
				location = sourceLine(file, call)
			}
			location.Function = demangle.Filter(function(file, call), demangle.NoParams, demangle.NoTemplateParams, demangle.MaxLength(longestNameBits))
			return location
		}
	}
	return Location{}
}

// function streams the symbol tables, since libtorch's would take 30 MiB as a slice.
func function(file *elf.File, address uint64) string {
	for _, section := range file.Sections {
		isTable := section.Type == elf.SHT_SYMTAB || section.Type == elf.SHT_DYNSYM
		if !isTable || file.Class != elf.ELFCLASS64 || int(section.Link) >= len(file.Sections) {
			continue
		}
		symbols := bufio.NewReaderSize(section.Open(), 64<<10)
		entry := make([]byte, elf.Sym64Size)
		for _, err := io.ReadFull(symbols, entry); err == nil; _, err = io.ReadFull(symbols, entry) {
			start, size := file.ByteOrder.Uint64(entry[8:]), file.ByteOrder.Uint64(entry[16:])
			if elf.ST_TYPE(entry[4]) == elf.STT_FUNC && address >= start && address < start+size {
				return name(file.Sections[section.Link], file.ByteOrder.Uint32(entry))
			}
		}
	}
	return ""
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

func sourceLine(file *elf.File, address uint64) Location {
	var size uint64
	for _, section := range file.Sections {
		if strings.Contains(section.Name, ".debug_") || strings.Contains(section.Name, ".zdebug_") {
			size += min(section.Size, maxDebugInfo+1)
		}
	}
	if file.Section(".debug_info") == nil || size > maxDebugInfo {
		return Location{}
	}
	data, err := file.DWARF()
	if err != nil {
		return Location{}
	}
	unit, err := data.Reader().SeekPC(address)
	if err != nil {
		return Location{}
	}
	lines, err := data.LineReader(unit)
	var entry dwarf.LineEntry
	if err != nil || lines == nil || lines.SeekPC(address, &entry) != nil || entry.File == nil {
		return Location{}
	}
	return Location{File: entry.File.Name, Line: entry.Line}
}
