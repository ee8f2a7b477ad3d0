package collect

import (
	"golang.org/x/sys/unix"
)

// limitsEvery is how often the cgroup is read, in seconds, while the job is far from any limit and loses no process.
const limitsEvery = 1.0

func (c *Collector) isNearLimit() bool { return c.heap.Headroom < c.heap.SummedRSS()/2 }

func (c *Collector) readMachine() {
	info, _ := c.Proc.Meminfo()
	c.machine.Available, c.files.MachineShmem = info.Available, info.Shmem
	var shm unix.Statfs_t
	if unix.Statfs(c.sharedMemory(), &shm) == nil && shm.Type == unix.TMPFS_MAGIC {
		c.machine.ShmUsed = int64(shm.Blocks-shm.Bfree) * shm.Bsize
		c.files.ShmUsed = c.machine.ShmUsed
	}
	rss := c.heap.SummedRSS()
	mayBeNear := rss-c.rssAtLimits > c.heap.Headroom/4 || c.isNearLimit()
	if mayBeNear || c.tree.Now-c.limitsReadAt >= limitsEvery || c.tree.Changed == c.tree.Now {
		c.limitsReadAt, c.rssAtLimits = c.tree.Now, rss
		c.readLimits()
	}
}

func (c *Collector) readLimits() {
	oomKills := int64(unknown)
	c.heap.Headroom = c.machine.Available
	if c.Cgroup != nil {
		if reading, err := c.Cgroup.Read(); err == nil {
			c.machine.Charged, c.machine.Reclaimable, oomKills = reading.Usage, reading.Reclaimable, reading.OOMKills
			if reading.Limit > 0 {
				c.heap.Headroom = min(c.heap.Headroom, reading.Limit-reading.Usage+reading.Reclaimable)
			}
		}
		if high, _ := c.Cgroup.ReadHigh(); high.Limit > 0 {
			c.heap.Headroom = min(c.heap.Headroom, high.Limit-high.Usage+high.Reclaimable)
		}
	}
	if c.isPolledLimitAssumed && c.rssAtLimits > c.polledLimit {
		c.polledLimit = 0 // the job has passed it, and lives
	}
	c.heap.LimitSumsRSS = c.polledLimit > 0
	if c.polledLimit > 0 {
		c.heap.Headroom = min(c.heap.Headroom, c.polledLimit-c.rssAtLimits)
	}
	if c.guardHeadroom != nil {
		c.heap.Headroom = min(c.heap.Headroom, *c.guardHeadroom)
	}
	if c.attachment.target != nil {
		oomKills = c.attachment.countKills(oomKills, c.Proc.OOMKills())
	} else if oomKills < 0 {
		oomKills = c.Proc.OOMKills()
	}
	c.machine.OOMKills = max(oomKills-c.oomKillsBefore, 0)
}
