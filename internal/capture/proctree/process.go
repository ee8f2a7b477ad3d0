package proctree

import (
	"whymem/internal/capture/probeipc"
	"whymem/internal/record"
	"whymem/internal/scrub"
	"whymem/internal/sys/procfs"
)

const unknown = -1

// Process is one program run by one process: an exec ends it and starts another.
type Process struct {
	record.Process
	// Written is the last line that the recording has of it, or nil.
	Written       *record.Process
	Handle        *procfs.Process
	Table         *probeipc.Table // nil without a probe, and until it has allocated enough
	ParentProcess *Process
	Born          float64
	Ended         bool

	Stat         procfs.Stat
	StatAtStatus procfs.Stat // when Status was last read
	Status       procfs.Status
	Maps         procfs.Maps
	// FileChanges counts the files that the probe has seen mapped or unmapped.
	FileChanges int

	// Inherited is the anonymous memory that a fork began with, or -1 before its first reading. It becomes Adopted when
	// the parent ends.
	Inherited, Adopted int64
	BorrowsMemory      bool // a child of vfork
	// IsEnteredLate is set if the probe is injected into it.
	IsEnteredLate bool
	// ParentSerial is the serial of the parent's newest block at the fork.
	ParentSerial uint32
}

// Close marks the process as ended. It leaves the table open.
func (p *Process) Close() {
	p.Handle.Close()
	p.Ended = true
}

// MapsVersion changes when a process's mappings probably have.
type MapsVersion struct {
	size        int64
	fileChanges int
}

// MapsVersion returns the current version.
func (p *Process) MapsVersion() MapsVersion { return MapsVersion{p.Stat.Size, p.FileChanges} }

// HasMoved reports whether Status is out of date.
func (p *Process) HasMoved() bool {
	return p.Stat.Faults != p.StatAtStatus.Faults || p.Stat.Resident != p.StatAtStatus.Resident
}

// ReadStatus brings Status and Command up to date.
func (p *Process) ReadStatus() {
	if p.HasMoved() {
		// A process that is exiting has no memory left to show, and keeps its last figures until it is gone.
		if status, err := p.Handle.Status(); err == nil && status.Resident() > 0 {
			p.Status, p.StatAtStatus = status, p.Stat
			if p.Table != nil {
				p.Status.Shmem = max(p.Status.Shmem-p.Table.Resident(), 0)
			}
		}
	}
	if len(p.Command) == 0 {
		p.Command = scrubbedCommand(p.Handle) // empty in the middle of an exec
	}
}

// SettleInheritance gives the pages of a parent that has ended to its oldest fork. From then on only that fork counts them.
func (t *Tree) SettleInheritance(p *Process) (hasAdopted bool) {
	if p.BorrowsMemory {
		p.Inherited = p.Status.Anon
	}
	// A fork that was exiting when we first saw it, as a daemon's parent is, had no memory left to show.
	for p.Forked && p.ParentProcess != nil && p.ParentProcess.Forked && p.ParentProcess.Status.Anon == 0 && p.ParentProcess.ParentProcess != nil {
		p.ParentProcess, p.ParentSerial = p.ParentProcess.ParentProcess, 0
	}
	if p.Inherited == unknown {
		p.Inherited = 0
		if p.Forked && p.ParentProcess != nil && !p.ParentProcess.Ended {
			p.Inherited = min(p.Status.Anon, p.ParentProcess.Status.Anon)
		}
	}
	if p.Inherited == 0 || p.ParentProcess == nil || !p.ParentProcess.Ended {
		return false
	}
	ended := p.ParentProcess
	if ended.Inherited > 0 {
		p.ParentProcess = ended.ParentProcess
		return false
	}
	p.Adopted, p.Inherited, p.ParentProcess = p.Inherited, 0, nil
	for _, sibling := range t.Ordered {
		if sibling.ParentProcess == ended && sibling.Inherited > 0 {
			sibling.ParentProcess, sibling.ParentSerial = p, 0
		}
	}
	return true
}

// rankOf is the rank that a launcher within the job gave a process or its ancestor, or nil.
func (t *Tree) rankOf(p *Process) *int {
	if p.ParentProcess != nil && (p.ParentProcess.Rank != nil || p.Forked) {
		return p.ParentProcess.Rank
	}
	if task, hasRank := record.TaskOf(scrub.Environment(p.Handle.Environment())); hasRank && task != t.Task {
		return &task.Rank
	}
	return nil
}

func scrubbedCommand(handle *procfs.Process) []string {
	// Enough to tell one child from another; a compiler's command line can be a megabyte.
	const maxWords, longestWord = 16, 200
	words := scrub.Command(handle.Command())
	words = words[:min(len(words), maxWords)]
	for i, word := range words {
		words[i] = word[:min(len(word), longestWord)]
	}
	return words
}
