package guard

import (
	"slices"
	"time"

	"whymem/internal/limit"
	"whymem/internal/sys/cgroup"
	"whymem/internal/sys/procfs"
)

// Observations is what the recorder knows and /proc's counters do not show.
type Observations struct {
	// Written is the job's tmpfs files, and SharedOnly the other shared memory that it maps, each page once.
	Written, SharedOnly int64
	Importing           bool
}

// Starting a program doubles the job's summed RSS until the exec. Slurm looks every 30 s or so, and is most unlikely to
// meet a fork that is younger than this.
const passingFork = 500 * time.Millisecond

// totals adds up some members of the family.
type totals struct {
	anon, files, shmem, swapAndTables int64
	over                              procfs.Overcount
	// youngForks is the part that young forks show.
	youngForks procfs.Status
	// The maximum of any one process, which is a lower bound of the total.
	largestAnon, largestShmem, largestFiles int64
}

func (f *family) total(relations ...relation) (t totals) {
	for _, m := range f.members {
		if s := m.status; slices.Contains(relations, m.relation) {
			t.anon, t.files, t.shmem = t.anon+s.Anon, t.files+s.File, t.shmem+s.Shmem
			t.swapAndTables += f.ownSwap(m) + s.Tables
			t.over.Anon += min(m.over.Anon, s.Anon)
			t.over.Lazy += min(m.over.Lazy, s.Anon)
			t.over.Files += min(m.over.Files, s.File+s.Shmem)
			if m.stat.Forked && time.Since(m.found) < passingFork {
				t.youngForks.Anon += s.Anon
				t.youngForks.File += s.File
				t.youngForks.Shmem += s.Shmem
			}
			t.largestAnon = max(t.largestAnon, s.Anon-m.over.Lazy)
			t.largestShmem, t.largestFiles = max(t.largestShmem, s.Shmem), max(t.largestFiles, s.File)
		}
	}
	return t
}

// ownSwap leaves out what a fork may have inherited, which its parent shows too.
func (f *family) ownSwap(m *member) int64 {
	if parent := f.members[m.stat.Parent]; parent != nil && m.stat.Forked {
		return max(m.status.Swap-parent.status.Swap, 0)
	}
	return m.status.Swap
}

// keptAnon is the anonymous pages that the kernel cannot drop, each once.
func (t totals) keptAnon() int64 { return max(t.anon-t.over.Anon-t.over.Lazy, t.largestAnon) }

// count gives the totals by a measure, and the part of that which is mapped files. Where the true figure is not
// known, it gives a lower bound.
func (t totals) count(measure limit.Measure, seen Observations) (used, mapped int64) {
	switch measure {
	case limit.SummedRSS:
		return t.anon + t.shmem + t.files - t.youngForks.Resident(), t.files - t.youngForks.File
	case limit.Anonymous:
		return t.anon - t.youngForks.Anon, 0
	case limit.AnonymousOnce, limit.Charged: // before 23.11, Slurm counts no more than this of a cgroup's charge
		return t.keptAnon(), 0
	case limit.PSS:
		shared := max(t.largestShmem, min(seen.Written+seen.SharedOnly, t.shmem))
		mapped = max(t.largestFiles, t.over.Files-shared)
		return max(t.anon-t.over.Anon, t.largestAnon) + shared + mapped, mapped
	default:
		shared := max(t.largestShmem, seen.Written+min(seen.SharedOnly, t.shmem))
		return t.keptAnon() + t.swapAndTables + shared, 0
	}
}

// gauge is one limit, with the way to read it.
type gauge struct {
	limit.Limit
	// group is set where the kernel enforces the limit on a cgroup.
	group  *cgroup.Group
	policy policy
	stage  stage
	// mappedBound is the last one that was sent to the job.
	mappedBound int64
}

// isCounted is true of a limit that is read by adding up processes, since the kernel keeps no total for it.
func (g *gauge) isCounted() bool { return g.group == nil && g.Kind != limit.RAM }

// read fails where the kernel does not answer, and the limit is then skipped until it does.
func (g *gauge) read(f *family, machine procfs.Meminfo, seen Observations) (r reading, ok bool) {
	r.Limit = g.Limit
	r.own, _ = f.total(ofJob).count(g.Counts, seen)
	switch {
	case g.isCounted():
		r.used, r.mapped = f.total(ofJob, ours, neighbour).count(g.Counts, seen)
		return r, true
	case g.group == nil:
		r.used = g.Bytes - machine.Available
		return r, machine.Available > 0
	}
	read := g.group.Read
	if g.Kind == limit.High {
		read = g.group.ReadHigh
	}
	charge, err := read()
	r.Bytes, r.used = charge.Limit, charge.Usage-charge.Reclaimable
	// At its limit a cgroup swaps, if it may, before it kills.
	if machine.SwapFree > 0 {
		r.used -= min(machine.SwapFree, g.group.SwapAllowance())
	}
	return r, err == nil && charge.Limit > 0
}

// gaugesFor leaves out /dev/shm: a job that fills it gets an error, and is not killed. It also leaves out a limit that
// is only assumed, since the job may well be allowed to pass it.
func gaugesFor(limits []limit.Limit, group *cgroup.Group, p policy) (gauges []*gauge) {
	var enforced int64
	if group != nil {
		charge, _ := group.Read()
		enforced = charge.Limit
	}
	for _, applied := range limits {
		g := &gauge{Limit: applied, policy: p}
		isSlurmsGroup := applied.Kind == limit.Slurm && applied.Counts == limit.Unreclaimable && applied.Bytes == enforced
		if applied.Kind == limit.Cgroup || applied.Kind == limit.High || isSlurmsGroup {
			g.group = group
		}
		if applied.Kind != limit.SharedMemory && !applied.IsAssumed {
			gauges = append(gauges, g)
		}
	}
	return gauges
}
