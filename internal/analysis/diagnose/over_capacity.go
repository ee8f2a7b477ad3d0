package diagnose

import (
	"fmt"
	"slices"

	"whymem/internal/analysis/ledger"
	"whymem/internal/limit"
)

var overCapacity = Cause{
	Name:  CauseOverCapacity,
	Brief: "the job does not grow, but needs more than it may have",
	Means: `Nothing leaks: the job's ordinary working set is larger than its limit, or than /dev/shm, which is 64 MiB in a
Docker container unless it is raised. The site is the line that brought in the largest part; the footprint has the
rest. After a CUDA out-of-memory error the limit is the GPU, and the site is the line whose request failed.`,
	Bad:   `docker run image python train.py --workers 16`,
	Fixed: `docker run --shm-size=8g image python train.py --workers 8`,
}

// Growth explains a death if it is this share of the peak; with less, the job was nearly too large to begin with.
const explainingShare = 0.25

// exceededAllocation returns Slurm's limit if the job outgrew it and lived, as it can where nothing enforces it.
func (a *analysis) exceededAllocation() *limit.Limit {
	for _, applied := range a.Header.Limits {
		if applied.Kind != limit.Slurm || a.usage(applied).Peak() <= float64(applied.Bytes) {
			continue
		}
		if a.Unreclaimable().Peak() > float64(applied.Bytes) {
			return &applied
		}
		if !applied.IsAssumed { // noteLimits tells of that
			a.note("as Slurm's polling counts, the job was above %s; a cluster that kills by that would end it", applied.Phrase())
		}
	}
	return nil
}

// findRefusal blames the request itself, unless the job had grown by more than that.
func (a *analysis) findRefusal() {
	asked, sites := a.Refusal.Bytes, newTally()
	if slices.ContainsFunc(a.report.Findings, func(f Finding) bool { return f.Bytes > asked }) {
		return
	}
	origin, _ := ledger.OriginOf(a.Frames, a.Refusal.Stack)
	sites.add(origin.Site, a.Refusal.Stack, float64(asked))
	a.add(Finding{
		Cause: overCapacity.Name, Bytes: asked, Summary: "one allocation is more than the job can have", Sites: a.sites(sites, float64(asked)),
		Holders:  []string{"the machine's memory, or ulimit -v"},
		Remedies: []Remedy{advice("check the shape or size that this line asks for, or work in pieces")},
	})
}

func (a *analysis) findOverCapacity() {
	met := a.death.limit
	if met == nil && a.death.ofMemory && wasRefused(a.Ledger) {
		a.findRefusal()
		return
	}
	if met == nil {
		if met = a.exceededAllocation(); met == nil {
			return
		}
	}
	var explained float64
	for _, finding := range a.report.Findings {
		explained += float64(finding.Bytes)
	}
	used := a.usage(*met).Peak()
	if explained > 0 && explained >= explainingShare*used {
		return
	}
	sites, at := newTally(), a.peakSample()
	for _, account := range a.Accounts {
		isWaste := account.Kind == ledger.HeapSlack || account.Kind == ledger.ArenaSlack
		counts := !account.Kind.Reclaimable() || met.Counts.CountsFiles()
		if met.Kind == limit.SharedMemory {
			counts = account.Kind == ledger.Shared
		}
		if counts && !isWaste {
			sites.add(account.Site, account.Stack, account.Bytes[at])
		}
	}
	// The last allocation may have been cut short between two samples, so the limit is the better figure.
	bytes := used
	if met.Kind != limit.RAM {
		bytes = max(used, float64(met.Bytes))
	}
	finding := Finding{
		Cause: overCapacity.Name, Bytes: int64(bytes - explained), Holders: []string{met.Phrase()},
		Summary:  "the job needs more than " + met.Phrase(),
		Evidence: []string{fmt.Sprintf("it reached %s, as that limit counts, and not by growing towards it", size(used))},
		Remedies: []Remedy{advice("ask for more memory, or make the largest part smaller: fewer workers, smaller batches")},
	}
	if a.report.Job.End == StoppedAtLimit {
		finding.Bytes, finding.Summary = int64(used-explained), "the job needs about all of "+met.Phrase()+", or more"
	}
	if a.death.ofMemory && a.judgedSeconds() < shortestJudged {
		finding.Evidence[0] = fmt.Sprintf("it was last seen at %s, and ended too soon to tell how much more it would have taken", size(used))
	}
	var placed float64
	for _, part := range sites.bytes {
		placed += part
	}
	finding.Sites = a.sites(sites, placed)
	switch {
	case met.Kind == limit.SharedMemory:
		finding.Remedies[0] = advice("make /dev/shm larger (docker --shm-size; in Kubernetes an emptyDir of medium Memory), or use fewer workers")
	case met.Kind == limit.RAM && used < float64(met.Bytes)/2:
		finding.Evidence = append(finding.Evidence, "other programs, or a limit that whymem could not see, took the rest")
	}
	a.add(finding)
}
