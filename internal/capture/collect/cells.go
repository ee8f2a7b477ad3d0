package collect

import (
	"whymem/internal/record"
	"whymem/internal/sys/clock"
	"whymem/internal/units"
)

const (
	// However old the kernel, a cell that changes its memory gets a sample for each of this many parts of its age.
	samplesPerCell = 30
	cellStep       = 1 * units.MiB
)

// notebook is what a kernel has said of its cells.
type notebook struct {
	// cell is the latest, and level the job's memory at the last sample that was written for it.
	cell  record.Cell
	level int64
	// interruptions are those that the user has not been told of.
	interruptions []record.Action
}

func (n *notebook) isRunning() bool { return n.cell.ID > 0 && n.cell.To == 0 }

// age is how long the running cell has run, or else the job.
func (n *notebook) age(now float64) float64 {
	if n.isRunning() {
		return now - n.cell.From
	}
	return now
}

func (n *notebook) wantsSample(now, sinceLast float64, level int64) bool {
	if !n.isRunning() || sinceLast < n.age(now)/samplesPerCell || distance(level, n.level) < cellStep {
		return false
	}
	n.level = level
	return true
}

// BeginCell notes that a cell is about to run. Of its source, the recording gets the first line and those of sites.
func (c *Collector) BeginCell(number int, source string, results []record.Result) {
	c.EndCell()
	c.sampleNow()
	n := &c.notebook
	n.cell = record.Cell{ID: n.cell.ID + 1, Number: number, From: c.tree.Now, Results: results}
	n.cell.Title = c.stacks.AddCell(n.cell.Name(), source)
	c.Out.Add(record.Line{Cell: new(n.cell)})
}

// NameCode says that the code compiled under this name is the running cell's, after so many of its lines.
func (c *Collector) NameCode(file string, offset int) {
	c.stacks.NameCode(file, c.notebook.cell.Name(), offset)
}

// EndCell notes that the running cell, if any, is over.
func (c *Collector) EndCell() {
	n := &c.notebook
	if !n.isRunning() {
		return
	}
	c.sampleNow()
	n.cell.To = c.tree.Now
	c.Out.Add(record.Line{Cell: new(n.cell)})
	c.stacks.EndCell()
}

// Interruptions returns those since the last call.
func (c *Collector) Interruptions() (actions []record.Action) {
	actions, c.notebook.interruptions = c.notebook.interruptions, nil
	return actions
}

// RequestCensus asks a process for a census, whatever the budget says. It takes one when it next allocates.
func (c *Collector) RequestCensus(pid int) {
	c.sampleNow()
	if p := c.heap.ByPID(pid); p != nil {
		c.heap.RequestCensus(p)
	}
}

// AwaitsCensus reports whether a process has yet to finish the census that it was asked for.
func (c *Collector) AwaitsCensus(pid int) bool {
	p := c.heap.ByPID(pid)
	if p == nil || p.Table == nil || p.Table.Refresh() != nil {
		return false
	}
	c.heap.ReadCensus(p)
	c.followSnapshots()
	return c.heap.AwaitsCensus(p)
}

// WriteOut brings the recording up to this moment.
func (c *Collector) WriteOut() error {
	c.sampleNow()
	return c.Out.Flush()
}

func (c *Collector) sampleNow() {
	// Each end of a cell has a sample of its own, and so a time of its own.
	const resolution = 0.001
	for c.tree.Now = c.elapsed(); c.tree.Now <= c.journal.lastRead; c.tree.Now = c.elapsed() {
		c.Clock.Sleep(clock.Seconds(resolution))
	}
	c.read()
	c.writeSample()
}
