package collect

import "golang.org/x/sys/unix"

// limitsEvery is how often the cgroup is read, in seconds, while the job is far from any limit and loses no process.
const limitsEvery = 1.0

func (c *Collector) isNearLimit() bool { return c.headroom < summedRSS(c.tree.ordered)/2 }

func (c *Collector) readMachine() {
	info, _ := c.Proc.Meminfo()
	c.machine.Available, c.machineShmem = info.Available, info.Shmem
	var shm unix.Statfs_t
	if unix.Statfs(c.sharedMemory(), &shm) == nil && shm.Type == unix.TMPFS_MAGIC {
		c.machine.ShmUsed = int64(shm.Blocks-shm.Bfree) * shm.Bsize
	}
	rss := summedRSS(c.tree.ordered)
	mayBeNear := rss-c.rssAtLimits > c.headroom/4 || c.isNearLimit()
	if mayBeNear || c.now-c.limitsReadAt >= limitsEvery || c.tree.changed == c.now {
		c.limitsReadAt, c.rssAtLimits = c.now, rss
		c.readLimits()
	}
}

func (c *Collector) readLimits() {
	oomKills := int64(unknown)
	c.headroom = c.machine.Available
	if c.Cgroup != nil {
		if reading, err := c.Cgroup.Read(); err == nil {
			c.machine.Charged, c.machine.Reclaimable, oomKills = reading.Usage, reading.Reclaimable, reading.OOMKills
			if reading.Limit > 0 {
				c.headroom = min(c.headroom, reading.Limit-reading.Usage+reading.Reclaimable)
			}
		}
		if high, _ := c.Cgroup.ReadHigh(); high.Limit > 0 {
			c.headroom = min(c.headroom, high.Limit-high.Usage+high.Reclaimable)
		}
	}
	if c.isPolledLimitAssumed && c.rssAtLimits > c.polledLimit {
		c.polledLimit = 0 // the job has passed it, and lives
	}
	if c.polledLimit > 0 {
		c.headroom = min(c.headroom, c.polledLimit-c.rssAtLimits)
	}
	if c.guardedRoom != nil {
		c.headroom = min(c.headroom, *c.guardedRoom)
	}
	if c.visit.target != nil {
		oomKills = c.visit.countKills(oomKills, c.Proc.OOMKills())
	} else if oomKills < 0 {
		oomKills = c.Proc.OOMKills()
	}
	c.machine.OOMKills = max(oomKills-c.oomKillsBefore, 0)
}
