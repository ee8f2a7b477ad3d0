// Package proctree finds a job's processes in /proc, and follows them through fork, exec and exit.
package proctree

import (
	"cmp"
	"os"
	"slices"
	"time"

	"whymem/internal/record"
	"whymem/internal/sys/procfs"
)

// Tree is the job's processes. Under `run` whymem is a subreaper, so they are exactly its descendants. Under `attach`
// they are the target, its descendants, and those that were its descendants when we saw them.
type Tree struct {
	Proc *procfs.FS
	// Started is when the recording began, and Now is the time of the current reading, in seconds since then.
	Started    time.Time
	Now        float64
	Task       record.Task // of whymem itself
	IsAttached bool
	// IsHelper, if set, tells whymem's own children from the job's.
	IsHelper func(pid int) bool
	// OnEnd is called just before a process is closed, because it has exited or has called exec.
	OnEnd func(p *Process, hasExited bool)

	ByPID   map[int]*Process
	Ordered []*Process // parents first
	// Changed is when a process last came or went.
	Changed float64

	self, lastPID, nextID int
	foreign               map[int]bool
}

// New returns an empty tree.
func New(proc *procfs.FS, started time.Time) *Tree {
	return &Tree{Proc: proc, Started: started, self: os.Getpid(), ByPID: map[int]*Process{}, foreign: map[int]bool{}}
}

// IgnoreRunning is for a job that has yet to start. The processes that run by now are never read, which on a large
// machine would be most of a short run's cost.
func (t *Tree) IgnoreRunning() {
	pids, _ := t.Proc.PIDs()
	for _, pid := range pids {
		t.foreign[pid] = true
	}
}

// Update reads the stat of each known process, drops those that have ended, and adds the new ones.
func (t *Tree) Update() {
	t.followKnown()
	t.discover()
}

// Add appends a process. Its parent may be nil.
func (t *Tree) Add(handle *procfs.Process, stat procfs.Stat, parent *Process) *Process {
	t.Ordered = append(t.Ordered, t.admit(handle, stat, parent))
	return t.ByPID[handle.PID]
}

func (t *Tree) followKnown() {
	alive := make([]*Process, 0, len(t.Ordered))
	for _, p := range t.Ordered {
		stat, err := p.Handle.Stat()
		if err == nil && !stat.Ended && !p.hasExeced(stat) {
			stat.Stack = cmp.Or(stat.Stack, p.Stat.Stack)
			p.Stat = stat
			alive = append(alive, p)
			continue
		}
		t.OnEnd(p, err != nil || stat.Ended)
		p.Close()
		delete(t.ByPID, p.PID)
		t.Changed = t.Now
		if err == nil && !stat.Ended {
			next := t.admit(p.Handle, stat, p.ParentProcess)
			next.Origin = p.Origin
			alive = append(alive, next)
		}
	}
	t.Ordered = alive
}

// hasExeced ignores a stack of 0, which the kernel shows while a process execs or exits, and when we may not look.
func (p *Process) hasExeced(now procfs.Stat) bool {
	return p.Stat.Forked != now.Forked || (now.Stack != 0 && p.Stat.Stack != 0 && now.Stack != p.Stat.Stack)
}

// discover lists /proc, but only once something has been started, and reads only the PIDs that are new.
// The kernel's own lists of children are optional, and would take one read for each thread.
func (t *Tree) discover() {
	last := t.Proc.LastPID()
	if last != 0 && last == t.lastPID {
		return
	}
	t.lastPID = last
	pids, _ := t.Proc.PIDs()
	foreign := make(map[int]bool, len(t.foreign))
	children := map[int][]*procfs.Process{}
	for _, pid := range pids {
		if t.ByPID[pid] != nil {
			continue
		}
		foreign[pid] = true
		if t.foreign[pid] || pid == t.self || (t.IsHelper != nil && t.IsHelper(pid)) {
			continue
		}
		handle := t.Proc.Process(pid)
		if stat, err := handle.Stat(); err == nil && !stat.Ended {
			children[stat.Parent] = append(children[stat.Parent], handle)
		}
		handle.Close()
	}
	adopt := func(pid int, parent *Process) {
		for _, handle := range children[pid] {
			switch stat, err := handle.Stat(); {
			case err != nil:
				handle.Close()
			case stat.IsCensus: // or a clone of the job's own that has not run yet, so it is looked at again
				handle.Close()
				delete(foreign, handle.PID)
				t.lastPID = 0
			default:
				delete(foreign, handle.PID)
				t.Add(handle, stat, parent)
			}
		}
	}
	if !t.IsAttached {
		adopt(t.self, nil)
	}
	for i := 0; i < len(t.Ordered); i++ {
		adopt(t.Ordered[i].PID, t.Ordered[i])
	}
	// A process whose parent ended during the listing may yet be ours; it has been handed to us by the next one.
	for parent, handles := range children {
		if _, listed := slices.BinarySearch(pids, parent); parent != 0 && parent != t.self && (!listed || !t.exists(parent)) {
			for _, handle := range handles {
				delete(foreign, handle.PID)
				t.lastPID = 0
			}
		}
	}
	t.foreign = foreign
}

func (t *Tree) exists(pid int) bool {
	return t.ByPID[pid] != nil || t.foreign[pid] || t.Proc.Identify(pid).PID != 0
}

func (t *Tree) admit(handle *procfs.Process, stat procfs.Stat, parent *Process) *Process {
	t.nextID++
	// A fork whose parent ended unseen, as a daemon's does, still shares pages with the process that has the same stack address.
	if relative := slices.IndexFunc(t.Ordered, func(q *Process) bool { return q.Stat.Stack == stat.Stack && !q.Ended }); parent == nil && stat.Forked && stat.Stack != 0 && relative >= 0 {
		parent = t.Ordered[relative]
	}
	p := &Process{Handle: handle, Stat: stat, ParentProcess: parent, Born: t.Now, Inherited: unknown}
	p.Process = record.Process{ID: t.nextID, PID: handle.PID, Forked: stat.Forked, Command: scrubbedCommand(handle)}
	if parent != nil {
		p.Parent = parent.ID
		if p.Forked {
			p.BorrowsMemory = !parent.Ended && handle.BorrowsMemoryOf(parent.Handle)
			p.Maps, p.Allocator = parent.Maps, parent.Allocator
			p.Probed, p.Python, p.HasStacks = parent.Probed, parent.Python, parent.HasStacks
			if parent.Table != nil {
				p.ParentSerial = parent.Table.Header.Serial
			}
		}
	}
	p.Rank = t.rankOf(p)
	t.ByPID[p.PID] = p
	t.Changed = t.Now
	return p
}

// HasUnseenFork reports whether a process has forked since the last Update.
func (t *Tree) HasUnseenFork() bool {
	pids, _ := t.Proc.PIDs()
	return slices.ContainsFunc(pids, func(pid int) bool {
		if t.ByPID[pid] != nil || t.foreign[pid] {
			return false
		}
		handle := t.Proc.Process(pid)
		defer handle.Close()
		stat, err := handle.Stat()
		return err == nil && stat.Forked && t.ByPID[stat.Parent] != nil
	})
}
