package collect

import (
	"math"
	"slices"

	"whymem/internal/capture/proctree"
	"whymem/internal/record"
	"whymem/internal/sys/procfs"
)

// killLag is how many seconds may pass between the kernel's count of an OOM kill and the end of its victim.
const killLag = 2.0

// attachment is what the collector keeps of a job that it did not start.
type attachment struct {
	// target is nil unless the job was already running.
	target   *procfs.Process
	isHidden bool
	// cgroupLead is by how much the cgroup's count of OOM kills exceeded the machine's when it was last read.
	cgroupLead int64
	// killedAt is when that count last rose, and aliveAt when the target was last seen.
	killedAt, aliveAt float64
}

// Attach returns a collector for a tree that already runs, and writes its header and first sample. It takes over the
// target's handle. Everything is surveyed at once, since a ledger that caught up bit by bit would seem to grow.
func Attach(options Options, header record.Header, target *procfs.Process, stat procfs.Stat) (*Collector, error) {
	c := newCollector(options, attachment{target: target, isHidden: header.Attached.Hidden, killedAt: unknown})
	if mounts := target.Tmpfs(); len(mounts) > 0 {
		c.files.Tmpfs = mounts
	}
	c.tree.Add(target, stat, nil)
	c.heap.Sync()
	if err := c.Begin(header, target.PID); err != nil {
		return nil, err
	}
	c.updateTree()
	for _, p := range c.heap.Processes {
		c.readProcess(p)
		if c.heap.HasPagemap {
			c.files.SurveyData(p)
			c.files.SurveyLibraries(p)
		}
	}
	c.heap.MeasureInheritance()
	c.files.SurveyTmpfs(nil)
	c.files.Total()
	c.readMachine()
	c.writeSampleIfDue()
	return c, c.Out.Flush()
}

// sharedMemory is the job's /dev/shm, or "" once there is no process to reach it through.
func (c *Collector) sharedMemory() string {
	switch {
	case c.attachment.target == nil || c.attachment.isHidden:
		return "/dev/shm"
	case len(c.heap.Processes) > 0:
		return c.heap.Processes[0].Handle.SharedMemory()
	default:
		return ""
	}
}

// countKills goes on by the machine's count where the cgroup's is unknown. A container's or a service's cgroup is
// removed as soon as its job is killed, and unlike under run, whymem is not in it.
func (a *attachment) countKills(ofCgroup, ofMachine int64) int64 {
	if ofCgroup >= 0 {
		a.cgroupLead = ofCgroup - ofMachine
	}
	return ofMachine + a.cgroupLead
}

// followTarget notes what IsOver needs, given the count of OOM kills before the latest reading.
func (c *Collector) followTarget(killsBefore int64) {
	if c.machine.OOMKills > killsBefore {
		c.attachment.killedAt = c.tree.Now
	}
	// A large victim takes long to die, and shows no memory meanwhile.
	if target := c.heap.ByPID(c.attachment.target.PID); target != nil && target.Handle == c.attachment.target && target.Stat.Size > 0 {
		c.attachment.aliveAt = c.tree.Now
	}
}

// Tree is the job's processes, as of the last tick.
func (c *Collector) Tree() *proctree.Tree { return c.tree }

// Remaining counts the processes of an attached job, and says whether the target is among them.
func (c *Collector) Remaining() (count int, hasTarget bool) {
	return len(c.heap.Processes), slices.ContainsFunc(c.heap.Processes, func(p *process) bool { return p.Handle == c.attachment.target })
}

// IsOver reports whether an attached job has ended. Its orphans carry it on, unless the target died for memory.
func (c *Collector) IsOver() bool {
	count, hasTarget := c.Remaining()
	wasKilled := !hasTarget && c.attachment.killedAt >= 0 && math.Abs(c.attachment.killedAt-c.attachment.aliveAt) <= killLag
	return count == 0 || wasKilled
}

// Leave writes the last line of an attached job's recording, and lets go of everything.
func (c *Collector) Leave() error {
	c.writeSample()
	c.tree.Now = c.elapsed()
	c.limitsReadAt = unknown
	c.read()
	c.writeSample()
	c.gpu.End()
	c.awaitSnapshots()
	c.Out.Add(record.Line{Departure: &record.Departure{Time: c.tree.Now, JobRuns: !c.IsOver(), Machine: c.machine}})
	for _, p := range c.heap.Processes {
		p.Close()
	}
	return c.Out.Flush()
}
