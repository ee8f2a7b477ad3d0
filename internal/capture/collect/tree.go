package collect

import (
	"cmp"
	"math"
	"slices"

	"whymem/internal/capture/probeipc"
	"whymem/internal/record"
	"whymem/internal/scrub"
	"whymem/internal/sys/procfs"
)

// tree is the job's processes. Under run whymem is a subreaper, so they are exactly its descendants. After Attach they
// are the target's, and those that were when we saw them.
type tree struct {
	proc    *procfs.FS
	self    int
	byPID   map[int]*process
	ordered []*process // parents first
	foreign map[int]bool
	lastPID int
	nextID  int
	// births are children that a parent's probe has reported, until the child is found.
	births map[int]birth
	// changed is when a process last came or went.
	changed float64
}

type birth struct {
	at     float64
	parent *process
	event  probeipc.Event
}

// birthPatience is how long a reported child may take to show up in /proc; after that it has come and gone.
const birthPatience = 3.0

func newTree(proc *procfs.FS, self int) tree {
	return tree{proc: proc, self: self, byPID: map[int]*process{}, births: map[int]birth{}}
}

func (c *Collector) updateTree() {
	// Tables first: a process that has sent one is certain to be in the listing that follows.
	var tables []*probeipc.Table
	if c.Tables != nil {
		tables = c.Tables.Accept()
	}
	c.followKnown()
	c.discover()
	for _, arrived := range tables {
		c.attach(arrived)
	}
	for _, p := range c.tree.ordered {
		if p.table != nil && p.table.Refresh() == nil {
			c.readEvents(p)
		}
	}
	c.matchBirths()
}

func (c *Collector) followKnown() {
	t := &c.tree
	alive := make([]*process, 0, len(t.ordered)) // the journal still holds the old list
	for _, p := range t.ordered {
		stat, err := p.handle.Stat()
		if err == nil && !stat.Ended && !p.hasExeced(stat) {
			stat.Stack = cmp.Or(stat.Stack, p.stat.Stack)
			p.stat = stat
			alive = append(alive, p)
			continue
		}
		if err != nil || stat.Ended {
			c.noteActivityAtExit(p)
		}
		c.retire(p)
		if err == nil && !stat.Ended {
			next := c.admit(p.handle, stat, p.parent)
			next.Origin = p.Origin
			alive = append(alive, next)
		}
	}
	t.ordered = alive
}

// hasExeced ignores a stack of 0, which the kernel shows while a process execs or exits, and when we may not look.
func (p *process) hasExeced(now procfs.Stat) bool {
	return p.stat.Forked != now.Forked || (now.Stack != 0 && p.stat.Stack != 0 && now.Stack != p.stat.Stack)
}

func (c *Collector) retire(p *process) {
	if p.table != nil && p.table.Refresh() == nil {
		c.readEvents(p)
		c.readCensus(p)
		c.noteDeathInPause(p)
		c.finishTorch(p)
		c.steps = max(c.steps, int64(p.table.Header.Steps))
	}
	p.close()
	delete(c.tree.byPID, p.PID)
	c.tree.changed = c.now
	c.files.stale = true
}

// activities are in order of how much they say: the agent and the census sample too.
var activities = []struct {
	bit  uint64
	name record.Activity
}{
	{probeipc.InCensus, record.TakingCensus}, {probeipc.Collecting, record.Collecting}, {probeipc.AskingCUDA, record.AskingCUDA},
	{probeipc.InAgent, record.StartingAgent}, {probeipc.Trimming, record.Trimming}, {probeipc.Sampling, record.Sampling},
}

func (c *Collector) noteActivityAtExit(p *process) {
	if p.table == nil || p.table.Refresh() != nil {
		return
	}
	for _, activity := range activities {
		if p.table.Header.Activities&activity.bit != 0 {
			c.probeExit = &record.ProbeExit{Time: c.now, PID: p.PID, Activity: activity.name}
			return
		}
	}
}

// discover lists /proc, but only once something has been started, and reads only the PIDs that are new.
// The kernel's own lists of children are optional, and would take one read for each thread.
func (c *Collector) discover() {
	t := &c.tree
	last := t.proc.LastPID()
	if last != 0 && last == t.lastPID {
		return
	}
	t.lastPID = last
	pids, _ := t.proc.PIDs()
	foreign := make(map[int]bool, len(t.foreign))
	children := map[int][]*procfs.Process{}
	for _, pid := range pids {
		if t.byPID[pid] != nil {
			continue
		}
		foreign[pid] = true
		if t.foreign[pid] || pid == t.self || (c.IsHelper != nil && c.IsHelper(pid)) {
			continue
		}
		handle := t.proc.Process(pid)
		if stat, err := handle.Stat(); err == nil && !stat.Ended {
			children[stat.Parent] = append(children[stat.Parent], handle)
		}
		handle.Close()
	}
	adopt := func(pid int, parent *process) {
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
				t.ordered = append(t.ordered, c.admit(handle, stat, parent))
			}
		}
	}
	if c.visit.target == nil {
		adopt(t.self, nil)
	}
	for i := 0; i < len(t.ordered); i++ {
		adopt(t.ordered[i].PID, t.ordered[i])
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

func (t *tree) exists(pid int) bool {
	return t.byPID[pid] != nil || t.foreign[pid] || t.proc.Identify(pid).PID != 0
}

func (c *Collector) admit(handle *procfs.Process, stat procfs.Stat, parent *process) *process {
	t := &c.tree
	t.nextID++
	// A fork whose parent ended unseen, as a daemon's does, still shares pages with whoever has its stack's address.
	if kin := slices.IndexFunc(t.ordered, func(q *process) bool { return q.stat.Stack == stat.Stack && !q.ended }); parent == nil && stat.Forked && stat.Stack != 0 && kin >= 0 {
		parent = t.ordered[kin]
	}
	p := newProcess(handle)
	p.stat, p.parent, p.born = stat, parent, c.now
	p.Process = record.Process{ID: t.nextID, PID: handle.PID, Forked: stat.Forked, Command: scrubbedCommand(handle)}
	if parent != nil {
		p.Parent = parent.ID
		if p.Forked {
			p.borrowsMemory = !parent.ended && handle.BorrowsMemoryOf(parent.handle)
			p.maps, p.allocatorCode, p.Allocator = parent.maps, parent.allocatorCode, parent.Allocator
			p.Probed, p.Python, p.HasStacks = parent.Probed, parent.Python, parent.HasStacks
			if parent.table != nil {
				p.parentSerial = parent.table.Header.Serial
			}
		}
	}
	p.Rank = c.rankOf(p)
	t.byPID[p.PID] = p
	t.changed = c.now
	return p
}

// argumentSpace bounds the distance from the start of a program's stack to the address that its table names.
const argumentSpace = 4 << 20

func (c *Collector) attach(arrived *probeipc.Table) {
	p := c.tree.byPID[arrived.PID]
	if p == nil || p.table != nil || arrived.Refresh() != nil {
		// A short-lived writer's files outlast it.
		if p == nil && arrived.Refresh() == nil && c.tree.births[arrived.PID].parent != nil {
			gone := newProcess(c.Proc.Process(arrived.PID))
			gone.table = arrived
			c.readEvents(gone)
		}
		arrived.Close()
		return
	}
	if arrived.Header.Image-p.stat.Stack > argumentSpace && (p.stat.Stack != 0 || len(p.Command) == 0) {
		arrived.Close() // from the program that this process ran before, or is just leaving
		return
	}
	p.table, p.Probed = arrived, true
	if p.Allocator == "" {
		c.readMaps(p)
	}
	p.shareCode()
}

func (c *Collector) readEvents(p *process) {
	var refusal *probeipc.Event // only the last matters, of a job that asks again and again
	for _, event := range p.table.NewEvents() {
		switch pid := int(event.ID); {
		case event.Kind == probeipc.TmpfsFile:
			c.files.created(fileKey{event.Amount, event.ID}, event.Path(), c.stacks.of(p, event.Stack))
		case event.Kind == probeipc.Refused:
			refusal = &event
		case event.Kind == probeipc.Context || event.Kind == probeipc.CUDAFailure:
			c.noteCUDAEvent(p, event)
		case c.tree.births[pid].parent == nil:
			c.tree.births[pid] = birth{c.now, p, event}
		}
	}
	if refusal != nil {
		line := record.Refusal{Time: c.now, Process: p.ID, Bytes: int64(min(refusal.Amount, math.MaxInt64)), Stack: c.stacks.of(p, refusal.Stack)}
		c.stacks.write(line.Stack)
		c.Out.Add(record.Line{Refusal: &line})
	}
}

func (c *Collector) matchBirths() {
	for pid, b := range c.tree.births {
		child := c.tree.byPID[pid]
		if child == nil && c.now-b.at < birthPatience {
			continue
		}
		delete(c.tree.births, pid)
		if child == nil {
			continue
		}
		if child.Origin == 0 {
			child.Origin = c.stacks.of(b.parent, b.event.Stack)
		}
		if child.Forked && b.event.Kind == probeipc.Forked && b.event.Amount > 0 && !b.parent.ended {
			child.inherited = int64(b.event.Amount) * procfs.PageSize
		}
	}
}

func scrubbedCommand(handle *procfs.Process) []string {
	// Enough to tell one child from another; a compiler's command line can be a megabyte.
	const mostWords, longestWord = 16, 200
	words := scrub.Command(handle.Command())
	words = words[:min(len(words), mostWords)]
	for i, word := range words {
		words[i] = word[:min(len(word), longestWord)]
	}
	return words
}
