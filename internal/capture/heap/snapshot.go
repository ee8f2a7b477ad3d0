package heap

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
)

type snapshot struct {
	handle *procfs.Process
	// worstCase is the memory that it can come to take.
	worstCase int64
}

// mayFork reports whether a snapshot could neither harm the process nor be noticed by it.
func (r *Reader) mayFork(p *Process) bool {
	if p.census.hasHoles || r.Tree.Proc.NeverOvercommits() {
		return false
	}
	// The snapshot is an orphan, and must not come to a process of the job.
	if r.Tree.ByPID[1] != nil {
		return false
	}
	for above := p.ParentProcess; above != nil; above = above.ParentProcess {
		if !above.Ended && above.Table != nil && above.Table.Header.Flags&probeipc.AdoptsOrphans != 0 {
			return false
		}
	}
	if !p.Handle.SharesPIDsWithUs() {
		return false
	}
	if r.forkKeepsPins {
		return true
	}
	r.ReadMaps(p)
	return !p.Handle.MayHavePinnedPages(p.Maps)
}

// forkKeepsPins is false of kernels on which a write after a fork can part a process from a page that a device uses.
func forkKeepsPins(release string) bool {
	var major, minor int
	_, err := fmt.Sscanf(release, "%d.%d", &major, &minor)
	return err == nil && (major > 5 || (major == 5 && minor >= 9))
}

func (r *Reader) worstCaseOf(p *Process) int64 {
	bytes := p.Status.Anon + p.Status.Swap + p.Status.Tables
	if r.LimitSumsRSS {
		bytes += p.Status.File + p.Status.Shmem // a sum of RSS counts those again while the fork lasts
	}
	return bytes * int64(min(max(r.Tree.Task.Size, 1), ranksPerNode))
}

// roomBesideSnapshots is what would be left if every snapshot came to its worst case.
func (r *Reader) roomBesideSnapshots() int64 {
	space := r.Headroom
	for _, p := range r.census.snapshots {
		space -= p.census.snapshot.worstCase
	}
	return space
}

func (r *Reader) hasRoomForSnapshot(p *Process) bool {
	return r.roomBesideSnapshots() >= 2*r.worstCaseOf(p)+snapshotMargin
}

func (r *Reader) noteSnapshot(p *Process) {
	p.census.snapshot = &snapshot{r.Tree.Proc.Process(int(p.Table.Header.Census.PID)), r.worstCaseOf(p)}
	r.census.snapshots = append(r.census.snapshots, p)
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

// FollowSnapshots takes the results of those that have finished, and ends all if the job may need their memory.
func (r *Reader) FollowSnapshots() {
	mustEnd := r.roomBesideSnapshots() < 0
	r.census.snapshots = slices.DeleteFunc(r.census.snapshots, func(p *Process) bool {
		if mustEnd {
			p.census.snapshot.kill()
		}
		runs := p.census.snapshot.runs()
		_ = p.Table.Refresh()
		if p.Table.CensusServed() || !runs {
			r.concludeCensus(p)
		}
		if !runs {
			r.dropSnapshot(p)
		}
		return !runs
	})
}

func (r *Reader) dropSnapshot(p *Process) {
	p.census.snapshot.handle.Close()
	p.census.snapshot = nil
	if p.Ended {
		p.Close()
	}
}

// hasSnapshot reports whether the process's pages are shared with a snapshot at this moment.
func (p *Process) hasSnapshot() bool {
	return p.census.snapshot != nil || (p.census.request != nil && p.Table != nil && p.Table.Refresh() == nil && p.Table.CensusBegun())
}

// HasSnapshots reports whether any snapshot runs.
func (r *Reader) HasSnapshots() bool { return len(r.census.snapshots) > 0 }

// AwaitsSnapshots reports whether any snapshot has yet to give its result.
func (r *Reader) AwaitsSnapshots() bool {
	return slices.ContainsFunc(r.census.snapshots, func(p *Process) bool { return p.census.request != nil })
}

// EndSnapshots kills those that still run.
func (r *Reader) EndSnapshots() {
	for _, p := range r.census.snapshots {
		p.census.snapshot.kill()
		r.concludeCensus(p)
		r.dropSnapshot(p)
	}
	r.census.snapshots = nil
}
