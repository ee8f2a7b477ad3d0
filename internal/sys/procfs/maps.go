package procfs

import (
	"bytes"
	"sort"
	"unique"
)

// Mapping is a line of /proc/PID/maps.
type Mapping struct {
	Start, End, Offset                     uint64
	Device, Inode                          uint64
	Path                                   string
	Readable, Writable, Executable, Shared bool
}

// Maps is in order of address.
type Maps []Mapping

// Find returns the mapping that holds an address, or nil.
func (m Maps) Find(address uint64) *Mapping {
	if rest := m.from(address); len(rest) > 0 && rest[0].Start <= address {
		return &rest[0]
	}
	return nil
}

// IsReserved reports whether a range is mapped, and none of it may be read or written.
func (m Maps) IsReserved(start, size uint64) bool {
	for _, next := range m.from(start) {
		if next.Start > start || next.Readable || next.Writable {
			return false
		}
		if next.End >= start+size {
			return true
		}
		start, size = next.End, start+size-next.End
	}
	return false
}

// from returns the mappings that end above an address.
func (m Maps) from(address uint64) Maps {
	return m[sort.Search(len(m), func(i int) bool { return m[i].End > address }):]
}

// Maps reads /proc/PID/maps.
func (p *Process) Maps() (Maps, error) {
	maps := make(Maps, 0, p.mappings+p.mappings/16)
	var last string
	err := p.fs.eachLine(p.path+"maps", func(line []byte) {
		mapping, path, ok := parseMapping(line)
		if !ok {
			return
		}
		if string(path) != last {
			last = unique.Make(string(path)).Value() // workers map the same files
		}
		mapping.Path = last
		maps = append(maps, mapping)
	})
	p.mappings = len(maps)
	return maps, err
}

func parseMapping(line []byte) (mapping Mapping, path []byte, ok bool) {
	var fields [5][]byte
	for i := range fields {
		fields[i], line = field(line)
	}
	start, end, isRange := bytes.Cut(fields[0], []byte{'-'})
	access := fields[1]
	if !isRange || len(access) != 4 {
		return Mapping{}, nil, false
	}
	return Mapping{
		Start: number(start, 16), End: number(end, 16), Offset: number(fields[2], 16),
		Device: device(fields[3], 16), Inode: number(fields[4], 10),
		Readable: access[0] == 'r', Writable: access[1] == 'w', Executable: access[2] == 'x', Shared: access[3] == 's',
	}, bytes.TrimLeft(line, " "), true
}
