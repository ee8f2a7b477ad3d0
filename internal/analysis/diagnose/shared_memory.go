package diagnose

import (
	"fmt"
	"slices"
	"strings"

	"whymem/internal/analysis/ledger"
	"whymem/internal/units"
)

var sharedMemory = Cause{
	Name:  CauseSharedMemory,
	Brief: "files in /dev/shm, on a tmpfs or in a memfd pile up",
	Means: `A file on a tmpfs is memory. It counts against the job's limit and against the size of /dev/shm, it is in no
process's RSS unless it is mapped, and it outlives the job unless it is deleted. Every batch from a DataLoader's
worker is such a file, and any slice of the batch keeps all of it.`,
	Bad: `for batch in loader:
    ids.append(batch[:, 0])           # keeps the whole batch`,
	Fixed: `for batch in loader:
    ids.append(batch[:, 0].clone())`,
}

func (a *analysis) findSharedMemory() {
	accounts := a.unclaimed(ledger.Shared)
	t := a.trendOf(a.Sum(accounts))
	if a.growth += t.Growth; !t.Ongoing || !a.isLarge(t.Growth, t.Steady) {
		a.noteStopped("shared memory", t)
		return
	}
	finding := Finding{
		Cause: sharedMemory.Name, Bytes: int64(t.Growth), BytesPerSecond: t.Rate,
		Summary:  "files pile up in memory, on a tmpfs",
		Remedies: []Remedy{advice("delete each file when it has been used, or write them to a disk")},
	}
	finding.Sites, finding.Holders = a.fileShares(accounts, t, t.Growth)
	var files int
	var mapped float64
	for _, account := range accounts {
		if files += account.Files; account.Summed != nil {
			mapped += account.Summed[t.Last]
		}
	}
	if files > 0 {
		finding.Evidence = []string{fmt.Sprintf("%s, with %s in all", units.Plural(files, "file", "files"), size(t.To))}
	}
	switch {
	case a.Pinned[t.Last]-a.Pinned[t.First] > t.Growth/2:
		finding.Summary, finding.Evidence = "pinned memory piles up", []string{"it is page-locked for a GPU, and the kernel counts it as shared"}
		finding.Holders = []string{pinnedPart}
		finding.Remedies[0] = advice("keep no pinned batches, and pin few sizes: torch rounds each up to a power of two, and keeps it")
	case slices.ContainsFunc(finding.Holders, func(name string) bool { return strings.Contains(name, "/torch_") }):
		finding.Summary = "tensors from other processes are kept, each with its shared memory"
		finding.Remedies[0] = advice("keep a .clone() of what you need from a batch; a slice keeps all of it")
	case mapped > t.To/2:
		finding.Summary = "segments of shared memory pile up"
		finding.Remedies[0] = advice("close() and unlink() each segment when it has been used")
	default:
		finding.Evidence = append(finding.Evidence, "they are not mapped, so no process's RSS shows them")
	}
	a.claim(accounts)
	a.add(finding)
}
