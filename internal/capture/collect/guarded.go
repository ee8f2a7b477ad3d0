package collect

import (
	"slices"

	"whymem/internal/record"
)

// Note records what was done to the job. The job is read at once, and all is written out, since what follows may be
// the end of whymem too.
func (c *Collector) Note(action record.Action) {
	c.tree.Now = c.elapsed()
	action.Time = c.tree.Now
	c.Out.Add(record.Line{Action: &action})
	if action.Did == record.Relieved {
		return
	}
	if n := &c.notebook; action.Did == record.Interrupted && n.cell.ID > 0 {
		n.interruptions = append(n.interruptions, action)
	}
	_ = c.Out.Flush() // the next tick reports a failure
	c.read()
	c.writeSample()
	_ = c.Out.Flush()
}

// MeasureShared measures the job's tmpfs files now, whatever the budget says.
func (c *Collector) MeasureShared() {
	c.tree.Now = c.elapsed()
	c.updateTree()
	c.readMachine()
	c.files.SurveyTmpfs(nil)
	c.files.Total()
}

// Shared returns the size of the job's tmpfs files, and of the other shared memory that it maps.
func (c *Collector) Shared() (written, other int64) { return c.files.Shared() }

// IsImporting reports whether the job's latest allocations were made by an import.
func (c *Collector) IsImporting() bool {
	return slices.ContainsFunc(c.heap.Processes, func(p *process) bool { return p.IsImporting() })
}

// Guarded tells the collector how much headroom the guard sees, so that no census takes more than a part of it.
func (c *Collector) Guarded(headroom int64) { c.guardHeadroom = &headroom }

// StopListening lets the processes that start from now on run without the probe.
func (c *Collector) StopListening() {
	if c.Tables != nil {
		c.Tables.Close()
		c.Tables = nil
	}
}
