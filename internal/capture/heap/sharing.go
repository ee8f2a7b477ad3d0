package heap

import (
	"slices"

	"whymem/internal/analysis/trend"
	"whymem/internal/sys/procfs"
	"whymem/internal/units"
)

const (
	// Above this size smaps would hold up the process's mmap calls for 25 ms and more, so pagemap is sampled instead.
	largestExactSharing = 2 * units.GiB
	sharingSlices       = 2048
	// A fork's warm-up copies this much without large libraries.
	warmUpCopies = trend.ForkWarmUp / 2
	// A reading walks every page of the family, so it waits for this many times the drift of other surveys.
	sharingPatience = 4
	// A reading fails when a fork ends in it. After so many in a row, the family cannot be read.
	maxSharingFailures = 3
)

// sharing is what a fork had copied when that was last measured.
type sharing struct {
	copied, faults, anon int64
	// The root keeps the family's faults and anonymous memory, and the share of its forks' latest faults that
	// copied nothing.
	familyFaults, familyAnon int64
	idleFaults               float64
	// Of any of its forks: the most that it has copied, and the most that it might have between two readings.
	maxCopied, maxChecked int64
	failures              int
	blamed                int64
}

// usual is what one of a root's forks may copy before that counts as growth. Workers that are forked anew for
// each epoch need not prove their warm-up again.
func (s *sharing) usual() int64 {
	if s.maxCopied > trend.ForkWarmUp {
		return 0
	}
	return s.maxCopied * 3 / 2
}

func (r *Reader) hasForks(p *Process) bool {
	return p.Inherited > 0 || slices.ContainsFunc(r.Processes, func(q *Process) bool { return q.ParentProcess == p.Process && q.Forked })
}

// family returns a process and all that share pages with it by descent, or nil unless it is their root.
func (r *Reader) family(root *Process) []*Process {
	if root.Inherited > 0 {
		return nil
	}
	members := []*Process{root}
	for _, p := range r.Processes {
		ancestor := p.Process
		for ancestor != nil && ancestor.Inherited > 0 {
			ancestor = ancestor.ParentProcess
		}
		if ancestor == root.Process && p != root && !p.BorrowsMemory {
			members = append(members, p)
		}
	}
	return members
}

func totalsOf(members []*Process) (faults, anon int64) {
	for _, p := range members {
		faults, anon = faults+p.Stat.Faults, anon+p.Status.Anon
	}
	return faults, anon
}

// mayHaveCopied counts page faults, since a copied page changes no process's RSS. A fault that added to the RSS copied
// nothing. But one huge page adds as much as hundreds of faults, so at least a quarter of them always count.
func mayHaveCopied(faults, gained int64) int64 {
	return max(faults*procfs.PageSize-max(gained, 0), faults*procfs.PageSize/4)
}

// SharingDrift is how much a process's forks may have copied since their last SurveySharing.
func (r *Reader) SharingDrift(p *Process) int64 {
	members := r.family(p)
	// A new process may be a child of vfork, which shows its parent's memory as its own.
	if len(members) < 2 || slices.ContainsFunc(members, func(q *Process) bool { return q.Born == r.Tree.Now || q.census.snapshot != nil }) {
		return 0
	}
	faults, anon := totalsOf(members)
	return mayHaveCopied(distance(faults, p.sharing.familyFaults), anon-p.sharing.familyAnon) / sharingPatience
}

// unmeasuredCopies is the most that a fork can have copied since its last reading.
func (p *Process) unmeasuredCopies() int64 {
	return mayHaveCopied(p.Stat.Faults-p.sharing.faults, p.Status.Anon-max(p.sharing.anon, p.Inherited))
}

// SharingIsUrgent is true when a fork has probably added half again to its copies, beyond its warm-up. That does not
// wait for the budget, since one reading of a large family can use up a short job's; it happens a few times at most.
func (r *Reader) SharingIsUrgent(root *Process) bool {
	return root.sharing.failures < maxSharingFailures && slices.ContainsFunc(r.family(root), func(p *Process) bool {
		possible := p.unmeasuredCopies()
		likely := min(possible, int64(float64((p.Stat.Faults-p.sharing.faults)*procfs.PageSize)*(1-root.sharing.idleFaults)))
		// That earlier faults copied nothing says little of many more.
		likely = max(likely, possible-2*root.sharing.maxChecked)
		return p != root && likely >= max(warmUpCopies, p.sharing.copied/2, root.sharing.usual()-p.sharing.copied)
	})
}

// SurveySharing measures the copies: the family's anonymous memory with each page counted once, less what its
// members have gained in RSS. They are shared out among the forks by the private pages that each cannot explain.
func (r *Reader) SurveySharing(root *Process) bool {
	members := r.family(root)
	if slices.ContainsFunc(members, (*Process).hasSnapshot) {
		return false
	}
	root.sharing.familyFaults, root.sharing.familyAnon = totalsOf(members)
	sampled := r.samplesSharing(root)
	newest := r.Tree.Proc.LastPID()
	var copied, weights int64
	weight := make([]int64, len(members))
	for i, p := range members {
		if sampled && p == root {
			continue
		}
		share, err := r.readSharing(p, sampled)
		status, statusErr := p.Handle.Status()
		if err != nil || statusErr != nil || status.Anon == 0 {
			root.sharing.failures++
			return false
		}
		gained := status.Anon - p.Inherited
		copied += share.Proportional - gained
		if p != root {
			weight[i] = max(share.Private-gained, 1)
			weights += weight[i]
		}
	}
	if slices.ContainsFunc(members, (*Process).hasSnapshot) || (r.Tree.Proc.LastPID() != newest && r.Tree.HasUnseenFork()) {
		return false // the next reading may well succeed
	}
	root.sharing.failures = 0
	var growth, added, faults int64
	usual := root.sharing.usual()
	for i, p := range members[1:] {
		mine := int64(float64(copied) * float64(weight[i+1]) / float64(weights))
		if p.sharing.faults > 0 && mine >= max(warmUpCopies, usual) {
			growth += mine - p.sharing.copied
		}
		added, faults = added+mine-p.sharing.copied, faults+p.Stat.Faults-p.sharing.faults
		root.sharing.maxChecked = max(root.sharing.maxChecked, p.unmeasuredCopies())
		p.sharing.copied, p.sharing.faults, p.sharing.anon = mine, p.Stat.Faults, p.Status.Anon
		root.sharing.maxCopied = max(root.sharing.maxCopied, mine)
		if mine >= max(warmUpCopies/4, 2*p.sharing.blamed) {
			p.sharing.blamed = mine
			r.blameCopied(p)
		}
	}
	root.sharing.idleFaults = 1 - min(float64(added)/float64(max(faults, 1)*procfs.PageSize), 1)
	return growth >= warmUpCopies/2
}

func (r *Reader) samplesSharing(root *Process) bool {
	return r.tellsExclusive && root.Status.Resident() > largestExactSharing
}

// readSharing, when sampled, counts a fork's exclusive pages and leaves the shared ones to the root.
func (r *Reader) readSharing(p *Process, sampled bool) (procfs.Sharing, error) {
	if !sampled {
		return p.Handle.Sharing()
	}
	r.ReadMaps(p)
	isPrivate := func(m procfs.Mapping) bool { return m.Writable && !m.Shared }
	var space, private float64
	for _, m := range p.Maps {
		if isPrivate(m) {
			space += float64(m.End - m.Start)
		}
	}
	for _, m := range p.Maps {
		if size := m.End - m.Start; isPrivate(m) {
			share, _ := p.Handle.Share(m.Start, size, 1+int(sharingSlices*float64(size)/space),
				func(page procfs.Page) bool { return page.Present() && page.Exclusive() && !page.OfFile() })
			private += share * float64(size)
		}
	}
	return procfs.Sharing{Proportional: int64(private), Private: int64(private)}, nil
}

// MeasureInheritance finds what the forks of an attached job already share.
func (r *Reader) MeasureInheritance() {
	for _, family := range r.families() {
		r.measureFamily(family)
	}
}

// families groups processes that may share pages by descent. Each family's root comes first.
func (r *Reader) families() (families [][]*Process) {
	places := map[*Process]int{}
	for _, p := range r.Processes {
		if place, known := places[r.parentOf(p)]; known && p.Forked {
			places[p], families[place] = place, append(families[place], p)
		} else {
			places[p], families = len(families), append(families, []*Process{p})
		}
	}
	return families
}

// measureFamily finds what forks that are older than the recording still share. The root counts all its pages,
// so the forks together inherit whatever the family's RSS counts more than once. What they copied earlier cannot be
// told from what they allocated, and is their own. If /proc will not say, they keep SettleInheritance's guess.
func (r *Reader) measureFamily(family []*Process) {
	root, forks := family[0], family[1:]
	if len(forks) == 0 {
		return
	}
	sampled := r.samplesSharing(root)
	excess := map[*Process]int64{}
	var ofAll, ofForks int64
	for _, p := range family {
		if sampled && p == root {
			continue
		}
		if p.Handle.IsHidden() {
			return
		}
		share, err := r.readSharing(p, sampled)
		if status, _ := p.Handle.Status(); err == nil && status.Anon > 0 { // or else it has just ended
			p.Status, excess[p] = status, max(status.Anon-share.Proportional, 0)
		}
		ofAll += excess[p]
		if p != root {
			ofForks += excess[p]
		}
	}
	for _, p := range forks {
		p.Inherited = min(int64(float64(ofAll)*float64(excess[p])/float64(max(ofForks, 1))), p.Status.Anon)
		p.sharing.faults, p.sharing.anon = p.Stat.Faults, p.Status.Anon
	}
	root.sharing.familyFaults, root.sharing.familyAnon = totalsOf(r.family(root))
}
