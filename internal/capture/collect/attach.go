package collect

import (
	"math"
	"slices"

	"whymem/internal/record"
	"whymem/internal/sys/procfs"
)

// killLag is how many seconds may pass between the kernel's count of an OOM kill and the end of its victim.
const killLag = 2.0

// visit is what the collector keeps of a job that it did not start.
type visit struct {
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
	c := newCollector(options, visit{target: target, isHidden: header.Attached.Hidden, killedAt: unknown})
	if mounts := target.Tmpfs(); len(mounts) > 0 {
		c.files.tmpfs = mounts
	}
	c.tree.ordered = []*process{c.admit(target, stat, nil)}
	if err := c.Begin(header, target.PID); err != nil {
		return nil, err
	}
	c.updateTree()
	for _, p := range c.tree.ordered {
		c.readProcess(p)
		if c.hasPagemap {
			c.surveyData(p)
			c.surveyLibraries(p)
		}
	}
	for _, family := range familiesOf(c.tree.ordered) {
		c.measureInheritance(family)
	}
	c.surveyTmpfs(nil)
	c.files.total(c.tree.ordered)
	c.readMachine()
	c.writeSampleIfDue()
	return c, c.Out.Flush()
}

// familiesOf groups processes that may share pages by descent. Each family's founder comes first.
func familiesOf(ordered []*process) (families [][]*process) {
	places := map[*process]int{}
	for _, p := range ordered {
		if place, known := places[p.parent]; known && p.Forked {
			places[p], families[place] = place, append(families[place], p)
		} else {
			places[p], families = len(families), append(families, []*process{p})
		}
	}
	return families
}

// measureInheritance finds what forks that are older than the recording still share. The founder counts all its pages,
// so the forks together inherit whatever the family's RSS counts more than once. What they copied earlier cannot be
// told from what they allocated, and is their own. If /proc will not say, they keep settleInheritance's guess.
func (c *Collector) measureInheritance(family []*process) {
	founder, forks := family[0], family[1:]
	if len(forks) == 0 {
		return
	}
	sampled := c.samplesSharing(founder)
	excess := map[*process]int64{}
	var ofAll, ofForks int64
	for _, p := range family {
		if sampled && p == founder {
			continue
		}
		if p.handle.IsHidden() {
			return
		}
		share, err := c.readSharing(p, sampled)
		if status, _ := p.handle.Status(); err == nil && status.Anon > 0 { // or else it has just ended
			p.status, excess[p] = status, max(status.Anon-share.Proportional, 0)
		}
		if ofAll += excess[p]; p != founder {
			ofForks += excess[p]
		}
	}
	for _, p := range forks {
		p.inherited = min(int64(float64(ofAll)*float64(excess[p])/float64(max(ofForks, 1))), p.status.Anon)
		p.sharing.faults, p.sharing.anon = p.stat.Faults, p.status.Anon
	}
	founder.sharing.familyFaults, founder.sharing.familyAnon = totalsOf(c.family(founder))
}

// sharedMemory is the job's /dev/shm, or "" once there is no process to reach it through.
func (c *Collector) sharedMemory() string {
	switch {
	case c.visit.target == nil || c.visit.isHidden:
		return "/dev/shm"
	case len(c.tree.ordered) > 0:
		return c.tree.ordered[0].handle.SharedMemory()
	default:
		return ""
	}
}

// countKills goes on by the machine's count where the cgroup's is unknown. A container's or a service's cgroup is
// removed as soon as its job is killed, and unlike under run, whymem is not in it.
func (v *visit) countKills(ofCgroup, ofMachine int64) int64 {
	if ofCgroup >= 0 {
		v.cgroupLead = ofCgroup - ofMachine
	}
	return ofMachine + v.cgroupLead
}

// followTarget notes what IsOver needs, given the count of OOM kills before the latest reading.
func (c *Collector) followTarget(killsBefore int64) {
	if c.machine.OOMKills > killsBefore {
		c.visit.killedAt = c.now
	}
	// A large victim takes long to die, and shows no memory meanwhile.
	if target := c.tree.byPID[c.visit.target.PID]; target != nil && target.handle == c.visit.target && target.stat.Size > 0 {
		c.visit.aliveAt = c.now
	}
}

// Remaining counts the processes of an attached job, and says whether the target is among them.
func (c *Collector) Remaining() (count int, hasTarget bool) {
	return len(c.tree.ordered), slices.ContainsFunc(c.tree.ordered, func(p *process) bool { return p.handle == c.visit.target })
}

// IsOver reports whether an attached job has ended. Its orphans carry it on, unless the target died for memory.
func (c *Collector) IsOver() bool {
	count, hasTarget := c.Remaining()
	wasKilled := !hasTarget && c.visit.killedAt >= 0 && math.Abs(c.visit.killedAt-c.visit.aliveAt) <= killLag
	return count == 0 || wasKilled
}

// Leave writes the last line of an attached job's recording, and lets go of everything.
func (c *Collector) Leave() error {
	c.writeSample()
	c.now = c.elapsed()
	c.limitsReadAt = unknown
	c.read()
	c.writeSample()
	c.endGPU()
	c.Out.Add(record.Line{Departure: &record.Departure{Time: c.now, JobRuns: !c.IsOver(), Machine: c.machine}})
	for _, p := range c.tree.ordered {
		p.close()
	}
	return c.Out.Flush()
}
