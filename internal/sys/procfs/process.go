package procfs

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
)

// Process is one folder of /proc. The files that it keeps open stay with this process even if its PID is reused.
type Process struct {
	PID  int
	fs   *FS
	path string
	open map[string]File
	// mappings is how many there were last time.
	mappings int
}

// Process returns a handle, without reading anything.
func (fs *FS) Process(pid int) *Process {
	return &Process{PID: pid, fs: fs, path: fs.Root + "/" + strconv.Itoa(pid) + "/", open: map[string]File{}}
}

// Close closes the files that were kept open. Call it after an exec too: pagemap and mem stay with the old program.
func (p *Process) Close() {
	for name, file := range p.open {
		_ = file.Close()
		delete(p.open, name)
	}
}

func (p *Process) file(name string) (File, error) {
	if p.open[name] == nil {
		file, err := p.fs.Open(p.path + name)
		if err != nil {
			return nil, err
		}
		p.open[name] = file
	}
	return p.open[name], nil
}

func (p *Process) read(name string) ([]byte, error) {
	file, err := p.file(name)
	if err != nil {
		return nil, err
	}
	text, err := p.fs.readSmall(file)
	if err != nil {
		return nil, fmt.Errorf("read %s of pid %d: %w", name, p.PID, err)
	}
	return text, nil
}

// Stat is /proc/PID/stat.
type Stat struct {
	Parent, Threads int
	Ended           bool   // a zombie
	Forked          bool   // has not called exec
	OfKernel        bool   // a kernel thread
	IsCensus        bool   // whymem's own, although the job started it
	Faults          int64  // minor and major
	CPU             int64  // in clock ticks
	Started         uint64 // in clock ticks after boot
	Size, Resident  int64  // bytes
	Stack           uint64 // where the first stack begins, which moves at an exec
}

// Stat reads /proc/PID/stat.
func (p *Process) Stat() (Stat, error) {
	text, err := p.read("stat")
	if err != nil {
		return Stat{}, err
	}
	return parseStat(text)
}

// CensusName is what the process of a heap census calls itself.
const CensusName = "whymem-census"

func parseStat(text []byte) (Stat, error) {
	const forkedWithoutExec, kernelThread = 0x40, 0x200000
	// The name may hold blanks and brackets. The fields after it are numbered from 3 in proc(5).
	afterName := bytes.LastIndexByte(text, ')') + 1
	rest := text[afterName:]
	var fields [39][]byte
	for i := 3; i < len(fields); i++ {
		fields[i], rest = field(rest)
	}
	if len(fields[28]) == 0 {
		return Stat{}, errors.New("stat has too few fields")
	}
	value := func(i int) int64 { return int64(number(fields[i], 10)) }
	stat := Stat{
		Parent: int(value(4)), Threads: int(value(20)),
		Ended:  (fields[3][0] == 'Z' || fields[3][0] == 'X') && value(20) <= 1,
		Forked: value(9)&forkedWithoutExec != 0, OfKernel: value(9)&kernelThread != 0,
		Faults: value(10) + value(12), CPU: value(14) + value(15), Started: uint64(value(22)),
		Size: value(23), Resident: value(24) * PageSize, Stack: uint64(value(28)),
	}
	// A census that has not run yet still has the job's name. It has no exit signal, and no page fault so far.
	hasYetToRun := string(fields[38]) == "0" && stat.Faults == 0 && !stat.OfKernel
	stat.IsCensus = hasYetToRun || bytes.HasSuffix(text[:afterName], []byte("("+CensusName+")"))
	return stat, nil
}

// Status is the memory part of /proc/PID/status, in bytes.
type Status struct{ Anon, File, Shmem, Swap, Tables, Peak int64 }

// Resident is what top calls RES.
func (s Status) Resident() int64 { return s.Anon + s.File + s.Shmem }

// Status reads /proc/PID/status. Before Linux 4.5 it takes the split from statm, and Shmem is part of File.
func (p *Process) Status() (Status, error) {
	text, err := p.read("status")
	var status Status
	isSplit := false
	for line := range bytes.Lines(text) {
		if line[0] != 'V' && line[0] != 'R' {
			continue
		}
		switch key, size := keyed(line); string(key) {
		case "RssAnon":
			status.Anon, isSplit = size, true
		case "RssFile":
			status.File = size
		case "RssShmem":
			status.Shmem = size
		case "VmSwap":
			status.Swap = size
		case "VmPTE":
			status.Tables = size
		case "VmHWM":
			status.Peak = size
		}
	}
	if err != nil || isSplit {
		return status, err
	}
	text, err = p.read("statm")
	_, text = field(text)
	resident, shared := field(text)
	status.File = int64(number(shared, 10)) * PageSize
	status.Anon = int64(number(resident, 10))*PageSize - status.File
	return status, err
}

// Command reads /proc/PID/cmdline.
func (p *Process) Command() []string {
	text, _ := os.ReadFile(p.path + "cmdline")
	text = bytes.TrimRight(text, "\x00")
	if len(text) == 0 {
		return nil
	}
	return strings.Split(string(text), "\x00")
}

// Folder is the working directory, or "".
func (p *Process) Folder() string {
	folder, _ := os.Readlink(p.path + "cwd")
	return folder
}

// Descriptor is an open file. Link leads to it even after it was deleted.
type Descriptor struct{ Link, Target string }

// WritableFiles lists the descriptors that are open for writing and whose target is wanted.
func (p *Process) WritableFiles(wanted func(target string) bool) []Descriptor {
	names, _ := folderNames(p.path + "fd")
	var found []Descriptor
	for _, name := range names {
		link := p.path + "fd/" + name
		if target, err := os.Readlink(link); err == nil && wanted(target) {
			if info, err := os.Lstat(link); err == nil && info.Mode()&0o200 != 0 {
				found = append(found, Descriptor{link, target})
			}
		}
	}
	return found
}

// ReadMemory reads from /proc/PID/mem. Unlike process_vm_readv, that copies no page that a fork still shares.
func (p *Process) ReadMemory(buffer []byte, address uint64) bool {
	file, err := p.file("mem")
	if err != nil {
		return false
	}
	n, _ := file.ReadAt(buffer, int64(address))
	return n == len(buffer)
}
