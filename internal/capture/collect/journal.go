package collect

import (
	"reflect"

	"whymem/internal/capture/proctree"
	"whymem/internal/record"
	"whymem/internal/sys/clock"
)

// journal is what has been written, and what is waiting to be.
type journal struct {
	lastRead, lastSample, lastLine, lastFlush float64
	peak, oomKills                            int64
	// waiting holds the processes of the last reading, if that has not been written.
	waiting []*process
	machine record.Machine
}

func (c *Collector) writeSampleIfDue() {
	j := &c.journal
	if len(c.heap.Processes) == 0 {
		return
	}
	before := j.machine
	j.waiting, j.machine = c.heap.Processes, c.machine
	if c.heap.HasSnapshots() { // these would count it as the job's
		j.machine.Available, j.machine.Charged, j.machine.Reclaimable = before.Available, before.Charged, before.Reclaimable
	}
	// Copies and tmpfs files are in no process's RSS.
	level := c.heap.SummedRSS() + c.heap.Copied() + c.machine.ShmUsed
	isDue := c.tree.Now-j.lastSample >= c.tree.Now/record.SamplesPerRun || c.notebook.wantsSample(c.tree.Now, c.tree.Now-j.lastSample, level)
	c.noteLevel(level)
	c.heap.EndReading(func() {
		if isDue || float64(level) > float64(j.peak)*record.PeakStep || c.machine.OOMKills != j.oomKills {
			j.peak, j.oomKills = max(j.peak, level), c.machine.OOMKills
			c.writeSample()
		}
	})
}

func (c *Collector) heartbeat() {
	if clock.Seconds(c.tree.Now-c.journal.lastLine) >= flushEvery {
		c.journal.lastLine = c.tree.Now
		c.Out.Add(record.Line{Tick: &record.Tick{Time: c.tree.Now, RSS: c.heap.SummedRSS()}})
	}
}

func (c *Collector) writeSample() {
	j := &c.journal
	if j.waiting == nil {
		return
	}
	sample := record.Sample{Time: j.lastRead, Machine: j.machine}
	for _, p := range j.waiting {
		c.writeProcess(p.Process)
		sample.Processes = append(sample.Processes, c.heap.Usage(p))
	}
	sample.Files = c.files.Changed()
	c.Out.Add(record.Line{Sample: &sample})
	j.waiting, j.lastSample, j.lastLine = nil, j.lastRead, j.lastRead
}

// writeProcess writes a process's line if that is new or has changed.
func (c *Collector) writeProcess(p *proctree.Process) {
	if p.Written == nil || !reflect.DeepEqual(*p.Written, p.Process) {
		p.Written = new(p.Process)
		c.stacks.Write(p.Origin)
		c.Out.Add(record.Line{Process: p.Written})
	}
}
