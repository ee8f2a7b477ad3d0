package collect

import (
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"whymem/internal/capture/probeipc"
	"whymem/internal/sys/procfs"
	"whymem/internal/units"
)

// A snapshot is a fork of a process that a census walks while the job goes on. The job's writes then copy pages, at
// worst all that it has.

const (
	// A fork pauses the job for about this long.
	forkSetUp, forkPerGiB = 5 * time.Millisecond, 30 * time.Millisecond
	// A snapshot begins with room for twice its worst case and this much more, and is ended once there is room for less
	// than one. The margin is what a fast job adds between two looks.
	snapshotMargin = 128 * units.MiB
	// Ranks grow in step, and so may all take one at once. A node seldom has more than this many large ones.
	ranksPerNode = 8
	// After the job's end its snapshots get this long, a third of what Slurm and Kubernetes allow between TERM and KILL.
	lastCensusWait = 10 * time.Second
	lastCensusPoll = 10 * time.Millisecond
)

type snapshot struct {
	handle *procfs.Process
	// worstCase is the memory that it can come to take.
	worstCase int64
}

// mayFork reports whether a snapshot could neither harm the process nor be noticed by it.
func (c *Collector) mayFork(p *process) bool {
	if p.census.hasHoles || c.Proc.NeverOvercommits() {
		return false
	}
	// The snapshot is an orphan, and must come to us and not to a process of the job.
	for above := p.parent; above != nil; above = above.parent {
		if !above.ended && above.table != nil && above.table.Header.Flags&probeipc.AdoptsOrphans != 0 {
			return false
		}
	}
	if !p.handle.SharesPIDsWithUs() {
		return false
	}
	if c.forkKeepsPins {
		return true
	}
	c.readMaps(p)
	return !p.handle.MayHavePinnedPages(p.maps)
}

// forkKeepsPins is false of kernels on which a write after a fork can part a process from a page that a device uses.
func forkKeepsPins(release string) bool {
	var major, minor int
	_, err := fmt.Sscanf(release, "%d.%d", &major, &minor)
	return err == nil && (major > 5 || (major == 5 && minor >= 9))
}

func (c *Collector) worstCaseOf(p *process) int64 {
	bytes := p.status.Anon + p.status.Swap + p.status.Tables
	if c.polledLimit > 0 {
		bytes += p.status.File + p.status.Shmem // a sum of RSS counts those again while the fork lasts
	}
	return bytes * int64(min(max(c.task.Size, 1), ranksPerNode))
}

// roomBesideSnapshots is what would be left if every snapshot came to its worst case.
func (c *Collector) roomBesideSnapshots() int64 {
	room := c.headroom
	for _, p := range c.census.snapshots {
		room -= p.census.snapshot.worstCase
	}
	return room
}

func (c *Collector) hasRoomForSnapshot(p *process) bool {
	return c.roomBesideSnapshots() >= 2*c.worstCaseOf(p)+snapshotMargin
}

func (c *Collector) noteSnapshot(p *process) {
	p.census.snapshot = &snapshot{c.Proc.Process(int(p.table.Header.Census.PID)), c.worstCaseOf(p)}
	c.census.snapshots = append(c.census.snapshots, p)
}

// runs checks the name too, since the PID is from a table that may be corrupt.
func (s *snapshot) runs() bool {
	stat, err := s.handle.Stat()
	return err == nil && stat.IsCensus && !stat.Ended
}

func (s *snapshot) kill() {
	if s.runs() {
		_ = unix.Kill(s.handle.PID, unix.SIGKILL) // fails only if it has just ended
	}
}

// followSnapshots takes the results of those that have finished, and ends all if the job may need their memory.
func (c *Collector) followSnapshots() {
	if len(c.census.snapshots) == 0 {
		return
	}
	c.limitsReadAt = unknown
	c.readMachine()
	mustEnd := c.roomBesideSnapshots() < 0
	c.census.snapshots = slices.DeleteFunc(c.census.snapshots, func(p *process) bool {
		if mustEnd {
			p.census.snapshot.kill()
		}
		runs := p.census.snapshot.runs()
		if _ = p.table.Refresh(); p.table.CensusServed() || !runs {
			c.concludeCensus(p)
		}
		if !runs {
			c.dropSnapshot(p)
		}
		return !runs
	})
}

func (c *Collector) dropSnapshot(p *process) {
	p.census.snapshot.handle.Close()
	if p.census.snapshot = nil; p.ended {
		p.close()
	}
}

// awaitSnapshots lets a census that began before the job's end name its holders.
func (c *Collector) awaitSnapshots() {
	isWalking := func(p *process) bool { return p.census.request != nil }
	for deadline := c.Clock.Now().Add(lastCensusWait); c.Clock.Now().Before(deadline); c.Clock.Sleep(lastCensusPoll) {
		if c.followSnapshots(); !slices.ContainsFunc(c.census.snapshots, isWalking) {
			break
		}
	}
	for _, p := range c.census.snapshots {
		p.census.snapshot.kill()
		c.concludeCensus(p)
		c.dropSnapshot(p)
	}
	c.census.snapshots = nil
}

// hasSnapshot reports whether the process's pages are shared with a snapshot at this moment.
func (p *process) hasSnapshot() bool {
	return p.census.snapshot != nil || (p.census.request != nil && p.table != nil && p.table.Refresh() == nil && p.table.CensusBegun())
}
