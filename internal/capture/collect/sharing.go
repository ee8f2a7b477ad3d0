package collect

import (
	"slices"

	"whymem/internal/sys/procfs"
	"whymem/internal/units"
)

const (
	// Above this size smaps would hold up the process's mmap calls for 25 ms and more, so pagemap is sampled instead.
	largestExactSharing = 2 * units.GiB
	sharingSlices       = 2048
	// A fork copies up to this much of the interpreter in its first moments, whatever it does.
	warmUpCopies = 32 * units.MiB
	// With large libraries it can be twice that. Workers that are forked anew for each epoch need not prove it again.
	longestWarmUp = 2 * warmUpCopies
	// A reading walks every page of the family, so it waits for this many times the drift of other surveys.
	sharingPatience = 4
)

// sharing is what a fork had copied when that was last measured.
type sharing struct {
	copied, faults, anon int64
	// The founder keeps the family's faults and anonymous memory, and the share of its forks' latest faults that
	// copied nothing.
	familyFaults, familyAnon int64
	idleFaults               float64
	mostCopied               int64 // by any of its forks
	blamed                   int64
}

// usual is what one of a founder's forks may copy without that being news.
func (s *sharing) usual() int64 {
	if s.mostCopied > longestWarmUp {
		return 0
	}
	return s.mostCopied * 3 / 2
}

func (c *Collector) hasForks(p *process) bool {
	return p.inherited > 0 || slices.ContainsFunc(c.tree.ordered, func(q *process) bool { return q.parent == p && q.Forked })
}

// family returns a process and all that share pages with it by descent, or nil unless it is their founder.
func (c *Collector) family(founder *process) []*process {
	if founder.inherited > 0 {
		return nil
	}
	members := []*process{founder}
	for _, p := range c.tree.ordered {
		ancestor := p
		for ancestor != nil && ancestor.inherited > 0 {
			ancestor = ancestor.parent
		}
		if ancestor == founder && p != founder && !p.borrowsMemory {
			members = append(members, p)
		}
	}
	return members
}

func totalsOf(members []*process) (faults, anon int64) {
	for _, p := range members {
		faults, anon = faults+p.stat.Faults, anon+p.status.Anon
	}
	return faults, anon
}

// mayHaveCopied goes by faults, since a copied page changes no process's RSS. Those that added to it copied nothing,
// but one huge page can hide hundreds that did, so a quarter always count.
func mayHaveCopied(faults, gained int64) int64 {
	return max(faults*procfs.PageSize-max(gained, 0), faults*procfs.PageSize/4)
}

func (c *Collector) sharingDrift(p *process) int64 {
	members := c.family(p)
	// A newborn may be a child of vfork, which shows its parent's memory as its own.
	if len(members) < 2 || slices.ContainsFunc(members, func(q *process) bool { return q.born == c.now || q.census.snapshot != nil }) {
		return 0
	}
	faults, anon := totalsOf(members)
	return mayHaveCopied(distance(faults, p.sharing.familyFaults), anon-p.sharing.familyAnon) / sharingPatience
}

// sharingIsUrgent is true when a fork has probably added half again to its copies, beyond its warm-up. That does not
// wait for the budget, since one reading of a large family can use up a short job's; it happens a few times at most.
func (c *Collector) sharingIsUrgent(founder *process) bool {
	return slices.ContainsFunc(c.family(founder), func(p *process) bool {
		faults, gained := p.stat.Faults-p.sharing.faults, p.status.Anon-max(p.sharing.anon, p.inherited)
		likely := min(float64(mayHaveCopied(faults, gained)), float64(faults*procfs.PageSize)*(1-founder.sharing.idleFaults))
		return p != founder && likely >= float64(max(warmUpCopies, p.sharing.copied/2, founder.sharing.usual()-p.sharing.copied))
	})
}

// surveySharing measures the copies: the family's anonymous memory with each page counted once, less what its
// members have gained in RSS. They are shared out among the forks by the private pages that each cannot explain.
func (c *Collector) surveySharing(founder *process) bool {
	members := c.family(founder)
	founder.sharing.familyFaults, founder.sharing.familyAnon = totalsOf(members)
	founder.sharing.idleFaults = 1 // until this reading succeeds
	sampled := c.samplesSharing(founder)
	newest := c.Proc.LastPID()
	var copied, weights int64
	weight := make([]int64, len(members))
	for i, p := range members {
		if sampled && p == founder {
			continue
		}
		share, err := c.readSharing(p, sampled)
		status, statusErr := p.handle.Status()
		if err != nil || statusErr != nil || status.Anon == 0 {
			return false
		}
		gained := status.Anon - p.inherited
		copied += share.Proportional - gained
		if p != founder {
			weight[i] = max(share.Private-gained, 1)
			weights += weight[i]
		}
	}
	if slices.ContainsFunc(members, (*process).hasSnapshot) || (c.Proc.LastPID() != newest && c.forkedMeanwhile()) {
		return false
	}
	var growth, added, faults int64
	usual := founder.sharing.usual()
	for i, p := range members[1:] {
		mine := int64(float64(copied) * float64(weight[i+1]) / float64(weights))
		if p.sharing.faults > 0 && mine >= max(warmUpCopies, usual) {
			growth += mine - p.sharing.copied
		}
		added, faults = added+mine-p.sharing.copied, faults+p.stat.Faults-p.sharing.faults
		p.sharing.copied, p.sharing.faults, p.sharing.anon = mine, p.stat.Faults, p.status.Anon
		founder.sharing.mostCopied = max(founder.sharing.mostCopied, mine)
		if mine >= max(warmUpCopies/4, 2*p.sharing.blamed) {
			p.sharing.blamed = mine
			c.blameCopied(p)
		}
	}
	founder.sharing.idleFaults = 1 - min(float64(added)/float64(max(faults, 1)*procfs.PageSize), 1)
	return growth >= warmUpCopies/2
}

func (c *Collector) samplesSharing(founder *process) bool {
	return c.tellsExclusive && founder.status.Resident() > largestExactSharing
}

// forkedMeanwhile reports whether a process that we have not read took a share of the pages.
func (c *Collector) forkedMeanwhile() bool {
	pids, _ := c.Proc.PIDs()
	return slices.ContainsFunc(pids, func(pid int) bool {
		if c.tree.byPID[pid] != nil || c.tree.foreign[pid] {
			return false
		}
		handle := c.Proc.Process(pid)
		defer handle.Close()
		stat, err := handle.Stat()
		return err == nil && stat.Forked && c.tree.byPID[stat.Parent] != nil
	})
}

// readSharing, when sampled, counts a fork's exclusive pages and leaves the shared ones to the founder.
func (c *Collector) readSharing(p *process, sampled bool) (procfs.Sharing, error) {
	if !sampled {
		return p.handle.Sharing()
	}
	c.readMaps(p)
	isPrivate := func(m procfs.Mapping) bool { return m.Writable && !m.Shared }
	var space, private float64
	for _, m := range p.maps {
		if isPrivate(m) {
			space += float64(m.End - m.Start)
		}
	}
	for _, m := range p.maps {
		if size := m.End - m.Start; isPrivate(m) {
			share, _ := p.handle.Share(m.Start, size, 1+int(sharingSlices*float64(size)/space),
				func(page procfs.Page) bool { return page.Present() && page.Exclusive() && !page.OfFile() })
			private += share * float64(size)
		}
	}
	return procfs.Sharing{Proportional: int64(private), Private: int64(private)}, nil
}
