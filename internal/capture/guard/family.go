package guard

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"whymem/internal/sys/procfs"
)

// relation says what a process is to the job.
type relation int

const (
	unrelated relation = iota
	neighbour          // another process of the same Slurm job
	ours               // whymem, or a helper of its own
	census             // the process of a heap census, whose memory is the job's or a snapshot of it
	ofJob
)

// member is a process that a limit may count.
type member struct {
	handle   *procfs.Process
	relation relation
	found    time.Time
	stat     procfs.Stat
	status   procfs.Status
	// thread is the one whose folder in /proc shows the memory: the first, unless that has left.
	thread int
	// over is what the last exact measurement found, or the guess for a fork that is younger than that.
	over procfs.Overcount
}

// family follows the job's processes apart from the recorder, whose disk may hang and whose surveys take their time.
type family struct {
	proc     *procfs.FS
	self     int
	isHelper func(pid int) bool
	// stepTitle begins the name of the daemons that run this Slurm job's steps, or is "" where they do not matter.
	stepTitle string

	members   map[int]*member
	strangers map[int]bool
	steps     map[int]bool
	lastPID   int
	// unresolved holds the parent of each process whose parent was not found. If that has just ended, the process may
	// have been handed to us by the next listing.
	unresolved map[int]int
	hasJob     bool
	// unmeasured is how much may have stopped being shared without any RSS showing it.
	unmeasured int64
}

func newFamily(proc *procfs.FS, isHelper func(int) bool) *family {
	return &family{proc: proc, self: os.Getpid(), isHelper: isHelper, members: map[int]*member{}, steps: map[int]bool{}}
}

// refresh reads every member again, and looks for new ones if anything has been started.
func (f *family) refresh() {
	for pid, m := range f.members {
		if !f.read(m) || (m.relation == census && !m.stat.IsCensus) { // the job's own clone can look like one at first
			f.lastPID = 0
			if m.over.Anon > 0 {
				f.unmeasured += m.status.Anon
			}
			m.handle.Close()
			delete(f.members, pid)
		}
	}
	if last := f.proc.LastPID(); last == 0 || last != f.lastPID || !f.isSettled() {
		f.lastPID = last
		f.discover()
	}
}

// read reports whether a member still runs.
func (f *family) read(m *member) bool {
	stat, err := m.handle.Stat()
	if err != nil || stat.Ended {
		return false
	}
	before, was := m.stat, m.status
	m.stat, m.thread = stat, m.handle.PID
	switch {
	case stat.IsCensus:
	case stat.Size == 0 && stat.Threads > 1:
		f.readOtherThread(m)
	case stat != before:
		m.status, _ = m.handle.Status()
	}
	if before.Forked && !stat.Forked {
		m.over = procfs.Overcount{}
	}
	if m.over.Anon+m.over.Lazy > 0 {
		// A fault that added nothing to the RSS may have copied a page, and what was freed may have been shared.
		f.unmeasured += max((stat.Faults-before.Faults)*procfs.PageSize-(m.status.Resident()-was.Resident()), 0)
	}
	return true
}

// readOtherThread is for a process whose main thread has ended, and so shows no memory. The rest may be ending too.
func (f *family) readOtherThread(m *member) {
	m.status = procfs.Status{}
	threads, _ := os.ReadDir(filepath.Join(f.proc.Root, strconv.Itoa(m.handle.PID), "task"))
	for _, entry := range threads {
		id, _ := strconv.Atoi(entry.Name())
		thread := f.proc.Process(id)
		status, _ := thread.Status()
		thread.Close()
		if status.Resident() > 0 {
			m.thread, m.status = id, status
			return
		}
	}
}

func (f *family) discover() {
	pids, _ := f.proc.PIDs()
	strangers, unresolved := make(map[int]bool, len(f.strangers)), map[int]int{}
	newcomers := map[int]*member{}
	for _, pid := range pids {
		if f.strangers[pid] {
			strangers[pid] = true
		} else if f.members[pid] == nil {
			m := &member{handle: f.proc.Process(pid), found: time.Now()}
			if f.read(m) {
				newcomers[pid] = m
			}
			m.handle.Close() // a machine can have more processes than we have descriptors
		}
	}
	var place func(pid int)
	place = func(pid int) {
		m := newcomers[pid]
		if m == nil {
			return
		}
		delete(newcomers, pid)
		parent := m.stat.Parent
		place(parent)
		m.relation = f.relationOf(m)
		switch {
		case m.relation != unrelated:
			f.admit(m)
		case parent == 0 || parent == f.self || strangers[parent] || f.unresolved[pid] == parent:
			strangers[pid] = true
		default:
			unresolved[pid] = parent
		}
	}
	for _, pid := range pids {
		place(pid)
	}
	f.strangers, f.unresolved = strangers, unresolved
}

func (f *family) relationOf(m *member) relation {
	pid, parent := m.handle.PID, f.members[m.stat.Parent]
	switch {
	case m.stat.IsCensus && (m.stat.Parent == f.self || parent != nil):
		return census
	case pid == f.self || (m.stat.Parent == f.self && f.isHelper(pid)):
		return ours
	case m.stat.Parent == f.self && f.hasJob:
		return ofJob
	case m.stat.Parent == f.self:
		return unrelated // left by a shell that became whymem by exec, such as the tee of its log
	case parent != nil:
		return parent.relation
	case f.isStep(m.stat.Parent):
		return neighbour
	default:
		return unrelated
	}
}

func (f *family) isStep(pid int) bool {
	if f.stepTitle != "" && !f.steps[pid] && strings.HasPrefix(strings.Join(f.proc.Process(pid).Command(), " "), f.stepTitle) {
		f.steps[pid] = true
	}
	return f.steps[pid]
}

// admit assumes that a fork shares all that it can with its parent, until that is measured.
func (f *family) admit(m *member) {
	if parent := f.members[m.stat.Parent]; parent != nil && m.stat.Forked && m.relation != census {
		// After a double fork the pages came from a process that is no longer the parent, so any may be the source.
		source := parent
		for _, other := range f.members {
			if source.status.Anon < m.status.Anon && other.status.Anon > source.status.Anon {
				source = other
			}
		}
		m.over.Anon = min(m.status.Anon, source.status.Anon)
		f.unmeasured += m.stat.Faults*procfs.PageSize + max(m.over.Anon-parent.status.Anon, 0)
		source.over.Anon = max(source.over.Anon, 1) // its own writes now copy pages too
	}
	f.members[m.handle.PID] = m
}

// tasks counts the processes that Slurm itself started for this job on this node, and is at least 1.
func (f *family) tasks() int {
	count := 0
	for _, m := range f.members {
		if f.steps[m.stat.Parent] {
			count++
		}
	}
	return max(count, 1)
}

// isSettled is false while a process of the job may have slipped through the last listing.
func (f *family) isSettled() bool { return len(f.unresolved) == 0 }

// jobMembers returns the job's processes.
func (f *family) jobMembers() (job []*member) {
	for _, m := range f.members {
		if m.relation == ofJob {
			job = append(job, m)
		}
	}
	return job
}

// snapshots returns those of the job's censuses that have been left to us.
func (f *family) snapshots() (found []*member) {
	for _, m := range f.members {
		if m.relation == census && m.stat.Parent == f.self {
			found = append(found, m)
		}
	}
	return found
}

func (f *family) close() {
	for _, m := range f.members {
		m.handle.Close()
	}
	f.proc.Close()
}
