package collect

import (
	"math"

	"whymem/internal/capture/probeipc"
	"whymem/internal/capture/proctree"
	"whymem/internal/record"
	"whymem/internal/sys/procfs"
)

// birth is a child that its parent's probe has reported, and that has not been found yet.
type birth struct {
	at     float64
	parent *process
	event  probeipc.Event
}

// birthPatience is how long a reported child may take to show up in /proc; after that it has come and gone.
const birthPatience = 3.0

func (c *Collector) updateTree() {
	// Tables first: a process that has sent one is certain to be in the listing that follows.
	var tables []*probeipc.Table
	if c.Tables != nil {
		tables = c.Tables.Accept()
	}
	c.tree.Update()
	c.heap.Sync()
	for _, arrived := range tables {
		c.attach(arrived)
	}
	for _, p := range c.heap.Processes {
		if p.Table != nil && p.Table.Refresh() == nil {
			c.readEvents(p)
		}
	}
	c.matchBirths()
}

// retire reads what a process has left in its table.
func (c *Collector) retire(node *proctree.Process, hasExited bool) {
	p := c.heap.ByPID(node.PID)
	if p.Table != nil && p.Table.Refresh() == nil {
		if hasExited {
			c.noteActivityAtExit(p)
		}
		c.suite.Retire(p)
		c.readEvents(p)
		c.heap.ReadCensus(p)
		c.heap.NoteDeathInPause(p)
		if c.gpu.HasDevices() {
			c.gpu.FinishTorch(node)
			c.heap.FinishTensors(p)
		}
		c.steps = max(c.steps, int64(p.Table.Header.Steps))
	}
	p.Close()
	c.files.Forget(p)
	delete(c.surveyedAt, p)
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
	for _, activity := range activities {
		if p.Table.Header.Activities&activity.bit != 0 {
			c.probeExit = &record.ProbeExit{Time: c.tree.Now, PID: p.PID, Activity: activity.name}
			return
		}
	}
}

// argumentSpace bounds the distance from the start of a program's stack to the address that its table names.
const argumentSpace = 4 << 20

func (c *Collector) attach(arrived *probeipc.Table) {
	p := c.heap.ByPID(arrived.PID)
	if p == nil || p.Table != nil || arrived.Refresh() != nil {
		// A short-lived writer's files outlast it.
		if p == nil && arrived.Refresh() == nil && c.births[arrived.PID].parent != nil {
			gone := &proctree.Process{Handle: c.Proc.Process(arrived.PID), Table: arrived}
			c.readEvents(&process{Process: gone, Resolver: c.stacks.NewResolver(gone)})
		}
		arrived.Close()
		return
	}
	if arrived.Header.Image-p.Stat.Stack > argumentSpace && (p.Stat.Stack != 0 || len(p.Command) == 0) {
		arrived.Close() // from the program that this process ran before, or is just leaving
		return
	}
	c.heap.SetTable(p, arrived)
}

func (c *Collector) readEvents(p *process) {
	var refusal *probeipc.Event // only the last matters, of a job that asks again and again
	for _, event := range p.Table.NewEvents() {
		switch pid := int(event.ID); {
		case event.Kind == probeipc.TmpfsFile:
			c.files.Created(event.Amount, event.ID, event.Path(), p.Stack(event.Stack))
		case event.Kind == probeipc.Refused:
			refusal = &event
		case event.Kind == probeipc.Context || event.Kind == probeipc.CUDAFailure:
			stack := p.Stack(event.Stack)
			c.stacks.Write(stack)
			c.gpu.NoteCUDAEvent(p.Process, event, stack)
		case c.births[pid].parent == nil:
			c.births[pid] = birth{c.tree.Now, p, event}
		}
	}
	if refusal != nil {
		line := record.Refusal{Time: c.tree.Now, Process: p.ID, Bytes: int64(min(refusal.Amount, math.MaxInt64)), Stack: p.Stack(refusal.Stack)}
		c.stacks.Write(line.Stack)
		c.Out.Add(record.Line{Refusal: &line})
	}
}

func (c *Collector) matchBirths() {
	for pid, b := range c.births {
		child := c.heap.ByPID(pid)
		if child == nil && c.tree.Now-b.at < birthPatience {
			continue
		}
		delete(c.births, pid)
		if child == nil {
			continue
		}
		if child.Origin == 0 {
			child.Origin = b.parent.Stack(b.event.Stack)
		}
		if child.Forked && b.event.Kind == probeipc.Forked && b.event.Amount > 0 && !b.parent.Ended {
			child.Inherited = int64(b.event.Amount) * procfs.PageSize
		}
	}
}
