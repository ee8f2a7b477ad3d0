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
	if i := sort.Search(len(m), func(i int) bool { return m[i].End > address }); i < len(m) && m[i].Start <= address {
		return &m[i]
	}
	return nil
}

// Maps reads /proc/PID/maps.
func (p *Process) Maps() (Maps, error) {
	var maps Maps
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

// Sharing says how much of a process's anonymous memory is its own, in bytes.
type Sharing struct {
	Proportional int64 // each page divided among the processes that map it
	Private      int64 // dirty pages that no other process maps
}

// Sharing reads /proc/PID/smaps_rollup, or all of smaps before Linux 5.3. Either holds up the process's own mmap
// calls for about 12 ms a GiB.
func (p *Process) Sharing() (Sharing, error) {
	var sharing Sharing
	isSplit := false
	err := p.fs.eachLine(p.path+"smaps_rollup", func(line []byte) {
		switch key, size := keyed(line); string(key) {
		case "Pss_Anon":
			sharing.Proportional, isSplit = size, true
		case "Private_Dirty":
			sharing.Private = size
		}
	})
	if err == nil && isSplit {
		return sharing, nil
	}
	sharing = Sharing{}
	var resident, proportional, private int64
	err = p.fs.eachLine(p.path+"smaps", func(line []byte) {
		switch key, size := keyed(line); string(key) {
		case "Rss":
			resident = size
		case "Pss":
			proportional = size
		case "Private_Dirty":
			private = size
		case "Anonymous": // after the other three
			if size > 0 && resident > 0 {
				sharing.Proportional += int64(float64(proportional) * float64(size) / float64(resident))
				sharing.Private += private
			}
		}
	})
	return sharing, err
}
