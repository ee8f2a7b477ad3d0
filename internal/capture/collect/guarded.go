package collect

import (
	"slices"

	"whymem/internal/record"
)

// Note records what was done to the job. The job is read at once, and all is written out, since what follows may be
// the end of whymem too.
func (c *Collector) Note(action record.Action) {
	c.now = c.elapsed()
	action.Time = c.now
	c.Out.Add(record.Line{Action: &action})
	if action.Did == record.Relieved {
		return
	}
	if n := &c.stacks.notebook; action.Did == record.Interrupted && n.cell.ID > 0 {
		n.interruptions = append(n.interruptions, action)
	}
	_ = c.Out.Flush() // the next tick reports a failure
	c.read()
	c.writeSample()
	_ = c.Out.Flush()
}

// MeasureShared measures the job's tmpfs files now, whatever the budget says.
func (c *Collector) MeasureShared() {
	c.now = c.elapsed()
	c.updateTree()
	c.readMachine()
	c.surveyTmpfs(nil)
	c.files.total(c.tree.ordered)
}

// Shared returns the size of the job's tmpfs files, and of the other shared memory that it maps.
func (c *Collector) Shared() (written, other int64) {
	for _, file := range c.files.written {
		written += file.bytes
	}
	for _, s := range c.files.series {
		if s.Kind == record.SharedFile {
			other += s.usage.Bytes
		}
	}
	return written, max(other-written, 0)
}

// IsImporting reports whether the job's latest allocations were made by an import.
func (c *Collector) IsImporting() bool {
	return slices.ContainsFunc(c.tree.ordered, func(p *process) bool { return p.heap.importing })
}

// Guarded tells the collector how much room the guard sees, so that no census takes more than a part of it.
func (c *Collector) Guarded(room int64) { c.guardedRoom = &room }

// StopListening lets the processes that start from now on run without the probe.
func (c *Collector) StopListening() {
	if c.Tables != nil {
		c.Tables.Close()
		c.Tables = nil
	}
}
