package collect

import (
	"reflect"

	"whymem/internal/analysis/trend"
	"whymem/internal/record"
	"whymem/internal/units"
)

const (
	// Every tick is written for the first 30 s. After that the gap grows with the run, so that a week has about
	// 3,300 samples.
	samplesPerRun = 300
	// A new peak is written at once if it is this much above the last one written.
	peakStep = 1.01
	// Changes under this size wait until they add up.
	smallestChange = 64 * units.KiB
)

// journal is what has been written, and what is waiting to be.
type journal struct {
	lastRead, lastSample, lastLine, lastFlush float64
	peak, oomKills                            int64
	// waiting holds the processes of the last reading, if that has not been written.
	waiting []*process
	machine record.Machine
}

func summedRSS(processes []*process) (sum int64) {
	for _, p := range processes {
		sum += p.status.Resident() + p.burst
	}
	return sum
}

func (c *Collector) writeSampleIfDue() {
	j := &c.journal
	if len(c.tree.ordered) == 0 {
		return
	}
	before := j.machine
	j.waiting, j.machine = c.tree.ordered, c.machine
	if len(c.census.snapshots) > 0 { // these would count it as the job's
		j.machine.Available, j.machine.Charged, j.machine.Reclaimable = before.Available, before.Charged, before.Reclaimable
	}
	// Copies and tmpfs files are in nobody's RSS.
	level := summedRSS(j.waiting) + c.machine.ShmUsed
	for _, p := range j.waiting {
		level += p.sharing.copied
		p.highest = max(p.highest, p.status.Anon+p.burst)
	}
	isDue := c.now-j.lastSample >= c.now/samplesPerRun || c.stacks.notebook.wantsSample(c.now, c.now-j.lastSample, level)
	if level > j.peak+smallestChange {
		c.stirredAt = c.now
	}
	if isDue || float64(level) > float64(j.peak)*peakStep || c.machine.OOMKills != j.oomKills {
		j.peak, j.oomKills = max(j.peak, level), c.machine.OOMKills
		c.writeSample()
	}
	for _, p := range c.tree.ordered {
		p.burst, p.burstsBy = 0, nil
	}
}

func (c *Collector) heartbeat() {
	if seconds(c.now-c.journal.lastLine) >= flushEvery {
		c.journal.lastLine = c.now
		c.Out.Add(record.Line{Tick: &record.Tick{Time: c.now, RSS: summedRSS(c.tree.ordered)}})
	}
}

func (c *Collector) writeSample() {
	j := &c.journal
	if j.waiting == nil {
		return
	}
	sample := record.Sample{Time: j.lastRead, Machine: j.machine}
	for _, p := range j.waiting {
		if p.written == nil || !reflect.DeepEqual(*p.written, p.Process) {
			p.written = new(p.Process)
			c.stacks.write(p.Origin)
			c.Out.Add(record.Line{Process: p.written})
		}
		c.writeBlames(p)
		sample.Processes = append(sample.Processes, record.Usage{
			ID: p.ID, Anon: p.status.Anon, File: p.status.File, Shmem: p.status.Shmem, Swap: p.status.Swap,
			Tables: p.status.Tables, Faults: p.stat.Faults, Threads: p.stat.Threads, Steps: p.steps,
			Burst:     max(p.highest-p.status.Anon, 0),
			Inherited: max(p.inherited, 0), Copied: p.sharing.copied, CopiedAt: p.sharing.faults,
			Outside: p.outside + p.adopted, ArenaUse: p.arenas.share, Heap: c.changedAmounts(p.heap),
		})
		p.highest = 0
	}
	sample.Files = c.changedFiles()
	c.Out.Add(record.Line{Sample: &sample})
	j.waiting, j.lastSample, j.lastLine = nil, j.lastRead, j.lastRead
}

func worthWriting(now, written int64) bool {
	return distance(now, written) >= smallestChange || (now == 0 && written != 0)
}

func (c *Collector) changedAmounts(h *heap) (changed []record.Amount) {
	for source := range h.dirty {
		amount, written := h.amounts[source], h.written[source]
		if amount.Source = source; !worthWriting(amount.Bytes, written.Bytes) && amount.Count == written.Count {
			continue
		}
		if h.written[source] = amount; amount.Bytes == 0 && amount.Count == 0 {
			delete(h.written, source)
		}
		if amount.Bytes >= trend.SmallestSite {
			c.stacks.name(source.Stack)
		}
		c.stacks.write(source.Stack)
		c.stacks.write(source.Thread)
		changed = append(changed, amount)
	}
	clear(h.dirty)
	return changed
}

func (c *Collector) changedFiles() (changed []record.FileUsage) {
	for _, s := range c.files.series {
		if !worthWriting(s.usage.Bytes, s.written.Bytes) && !worthWriting(s.usage.Summed, s.written.Summed) {
			continue
		}
		if !s.declared {
			s.declared = true
			c.stacks.write(s.Stack)
			c.Out.Add(record.Line{File: &s.File})
		}
		s.written = s.usage
		changed = append(changed, s.usage)
	}
	return changed
}
