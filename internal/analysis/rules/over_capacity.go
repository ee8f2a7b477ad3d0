package rules

import (
	"fmt"
	"math"
	"slices"

	"whymem/internal/analysis/ending"
	"whymem/internal/analysis/engine"
	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/report"
	"whymem/internal/analysis/trend"
	"whymem/internal/limit"
)

var overCapacity = &report.Cause{
	ID:      "over-capacity",
	Aliases: []string{"oom"},
	Brief:   "the job does not grow, but needs more than it may have",
	Means: `Nothing leaks: the job's ordinary working set is larger than its limit, or than /dev/shm, which is 64 MiB in a
Docker container unless it is raised. The site is the line that brought in the largest part; the footprint has the
rest. After a CUDA out-of-memory error the limit is the GPU, and the site is the line that made most of what filled it.`,
	Bad:    `docker run image python train.py --workers 16`,
	Fixed:  `docker run --shm-size=8g image python train.py --workers 8`,
	Traits: report.Traits{IsCapacity: true},
}

var _ = register(engine.Rule{Cause: overCapacity, Stage: engine.Capacity, Run: findOverCapacity})

// Growth explains a death if it is this share of the peak; with less, the job was nearly too large to begin with.
const explainingShare = 0.25

// exceededAllocation returns Slurm's limit if the job outgrew it and lived, as it can where nothing enforces it.
func exceededAllocation(p *engine.Pass, result *engine.Result) *limit.Limit {
	for _, applied := range p.Header.Limits {
		if applied.Kind != limit.Slurm || p.Usage(applied.Counts).Peak() <= float64(applied.Bytes) {
			continue
		}
		if p.Unreclaimable().Peak() > float64(applied.Bytes) {
			return &applied
		}
		if !applied.IsAssumed { // an assumed limit has a note of its own
			result.Note("as Slurm's polling counts, the job was above %s; a cluster that kills by that would end it", applied.Phrase())
		}
	}
	return nil
}

// findRefusal blames the request itself, unless the job had grown by more than that.
func findRefusal(p *engine.Pass) (result engine.Result) {
	asked := float64(p.Refusal.Bytes)
	if slices.ContainsFunc(p.Outcome().Findings, func(f engine.Finding) bool { return f.Bytes > asked }) {
		return result
	}
	result.Add(engine.Finding{
		Bytes: asked, Summary: "one allocation is more than the job can have", Sites: p.SiteOf(p.Refusal.Stack, asked),
		Holders:  []string{"the machine's memory, or ulimit -v"},
		Remedies: []report.Remedy{advice("check the shape or size that this line asks for, or work in pieces")},
	})
	return result
}

func findOverCapacity(p *engine.Pass) (result engine.Result) {
	reached := p.Job.Death.Reached()
	if reached == nil && p.Job.Death.OfMemory && ending.WasRefused(p.Ledger) {
		return findRefusal(p)
	}
	if reached == nil {
		reached = exceededAllocation(p, &result)
		if reached == nil {
			return result
		}
	}
	var explained float64
	for _, finding := range p.Outcome().Findings {
		if finding.Cause.Traits.Memory != report.FilePages || reached.Counts.CountsFiles() {
			explained += math.Trunc(finding.Bytes)
		}
	}
	used := p.Usage(reached.Counts).Peak()
	if explained > 0 && explained >= explainingShare*used {
		return result
	}
	sites, at := engine.NewSiteTally(), p.Peak.At
	for _, account := range p.Accounts {
		isWaste := account.Kind == ledger.HeapSlack || account.Kind == ledger.ArenaSlack
		counts := !account.Kind.Reclaimable() || reached.Counts.CountsFiles()
		if reached.Kind == limit.SharedMemory {
			counts = account.Kind == ledger.Shared
		}
		if counts && !isWaste {
			sites.Add(account.Site, account.Stack, account.Bytes[at])
		}
	}
	// The last allocation may have been cut short between two samples, so the limit is the better figure.
	bytes := used
	if reached.Kind != limit.RAM {
		bytes = max(used, float64(reached.Bytes))
	}
	finding := engine.Finding{
		Bytes: bytes - explained, Holders: []string{reached.Phrase()},
		Summary:  "the job needs more than " + reached.Phrase(),
		Evidence: []string{fmt.Sprintf("it reached %s, as that limit counts, and not by growing towards it", size(used))},
		Remedies: []report.Remedy{advice("ask for more memory, or make the largest part smaller: fewer workers, smaller batches")},
	}
	if p.Job.End == report.StoppedAtLimit {
		finding.Bytes, finding.Summary = used-explained, "the job needs about all of "+reached.Phrase()+", or more"
	}
	if p.Job.Death.OfMemory && p.JudgedSeconds() < trend.ShortestJudged {
		finding.Evidence[0] = fmt.Sprintf("it was last seen at %s, and ended too soon to tell how much more it would have taken", size(used))
	}
	finding.Sites = p.Sites(sites, sites.Sum())
	switch {
	case isOneCall(p, finding.Sites.Listed, used):
		finding.Summary = "one call is too large for " + reached.Phrase() + "; nothing piles up"
		finding.Remedies[0] = advice("check the size of what this line makes (a merge on keys that repeat, a cross product), or work in chunks")
	case reached.Kind == limit.SharedMemory:
		finding.Remedies[0] = advice("make /dev/shm larger (docker --shm-size; in Kubernetes an emptyDir of medium Memory), or use fewer workers")
	case reached.Kind == limit.RAM && used < float64(reached.Bytes)/2:
		finding.Evidence = append(finding.Evidence, "other programs, or a limit that whymem could not see, took the rest")
	}
	result.Add(finding)
	return result
}

// isOneCall is true if the largest line was still running, and had allocated half of the job's memory without repeating.
func isOneCall(p *engine.Pass, sites []report.Site, used float64) bool {
	if len(sites) == 0 {
		return false
	}
	var bytes float64
	for _, account := range p.Accounts {
		if account.IsSingle && account.Site == sites[0].Place {
			bytes += account.Bytes[p.Peak.At]
		}
	}
	at := p.Peak.At
	for at > 0 && p.Running(at) == 0 { // a dying process has no frames
		at--
	}
	running, _ := ledger.OriginOf(p.Frames, p.Running(at))
	return bytes >= used/2 && running.Site == sites[0].Place
}

// NodeOverCapacity is the finding for ranks that reached their node's limit together, although none of them grew.
func NodeOverCapacity(host string, reached limit.Limit) report.Finding {
	return engine.Finding{
		Cause: overCapacity, Bytes: float64(reached.Bytes), Holders: []string{reached.Phrase()},
		Summary: "the ranks on " + host + " together need more than " + reached.Phrase(), Evidence: []string{"none of them grows"},
		Remedies: []report.Remedy{advice("ask for more memory on each node, or run fewer ranks on one")},
	}.Report()
}
