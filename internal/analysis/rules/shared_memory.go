package rules

import (
	"fmt"

	"whymem/internal/analysis/engine"
	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/libraries"
	"whymem/internal/analysis/report"
	"whymem/internal/units"
)

var sharedMemory = &report.Cause{
	ID:      "shared-memory",
	Aliases: []string{"shm", "tmpfs"},
	Brief:   "files in /dev/shm, on a tmpfs or in a memfd pile up",
	Means: `A file on a tmpfs is memory. It counts against the job's limit and against the size of /dev/shm, it is in no
process's RSS unless it is mapped, and it outlives the job unless it is deleted. Every batch from a DataLoader's
worker is such a file, and any slice of the batch keeps all of it.`,
	Bad: `for batch in loader:
    ids.append(batch[:, 0])           # keeps the whole batch`,
	Fixed: `for batch in loader:
    ids.append(batch[:, 0].clone())`,
	Traits: report.Traits{Memory: report.SharedPages},
}

var sharedMemoryRule = register(engine.Rule{Cause: sharedMemory, After: []*engine.Rule{threadLeakRule}, Run: findSharedMemory})

func findSharedMemory(p *engine.Pass) (result engine.Result) {
	accounts := p.Unclaimed(ledger.Shared)
	t := p.TrendOf(p.Sum(accounts))
	result.Growth = t.Growth
	if !p.IsGrowing(t) {
		noteStopped(p, &result, "shared memory", t)
		return result
	}
	finding := fileFinding(p, &result, accounts, t)
	finding.Summary = "files pile up in memory, on a tmpfs"
	finding.Remedies = []report.Remedy{advice("delete each file when it has been used, or write them to a disk")}
	var files int
	var mapped float64
	for _, account := range accounts {
		files += account.Files
		if account.Summed != nil {
			mapped += account.Summed[t.Last]
		}
	}
	if files > 0 {
		finding.Evidence = []string{fmt.Sprintf("%s, with %s in all", units.Plural(files, "file", "files"), size(t.To))}
	}
	switch known := libraries.OfSharedFiles(finding.Holders); {
	case p.Pinned[t.Last]-p.Pinned[t.First] > t.Growth/2:
		finding.Summary, finding.Evidence = "pinned memory piles up", []string{"it is page-locked for a GPU, and the kernel counts it as shared"}
		finding.Holders = []string{report.PinnedPart}
		finding.Remedies[0] = advice(libraries.PinnedAdvice)
	case known != nil:
		finding.Summary, finding.Remedies[0] = known.Summary, advice(known.Advice)
	case mapped > t.To/2:
		finding.Summary = "segments of shared memory pile up"
		finding.Remedies[0] = advice("close() and unlink() each segment when it has been used")
	default:
		finding.Evidence = append(finding.Evidence, "they are not mapped, so no process's RSS shows them")
	}
	result.Add(finding)
	return result
}
