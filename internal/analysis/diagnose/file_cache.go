package diagnose

import (
	"fmt"

	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/trend"
	"whymem/internal/limit"
)

var fileCache = Cause{
	Name:  CauseFileCache,
	Brief: "clean pages of mapped files",
	Means: `Each page of a mapped file that is read stays in the process's RSS, once for every worker that read it. The
kernel can drop these pages at any time, so they do not bring an OOM kill. They do kill a job under Slurm, where that
enforces its limit by adding up RSS, and they make every RSS plot look like a leak.`,
	Bad: `tokens = np.memmap("train.bin", mode="r")
for start in starts:
    use(tokens[start:start + block])`,
	Fixed: `for start in starts:
    tokens = np.memmap("train.bin", mode="r")   # the old mapping goes
    use(tokens[start:start + block])`,
}

// A rise over this many samples was the job working through its data, and stopped only because the data ran out.
const manySamples = 5

// roseWithTheData gives the size of a rise that is a finding whether or not it has stopped, or else 0.
func roseWithTheData(t trend.Trend) float64 {
	if t.Rises >= manySamples {
		return t.Rise
	}
	return t.Growth
}

func fileHolder(account *ledger.Account) string {
	if account.Files > 1 {
		return account.Name
	}
	return account.Path
}

// fileShares shares some growth among files, by holder and by site.
func (a *analysis) fileShares(accounts []*ledger.Account, t trend.Trend, bytes float64) (sites []Site, holders []string) {
	byLine, byName := newTally(), newHolderTally()
	t.Growth = bytes
	for _, part := range a.apportion(accounts, t) {
		byLine.add(part.Site, part.Stack, part.bytes)
		byName.add(fileHolder(part.Account), ledger.Holding{}, part.bytes)
		a.phases[part.Phase] += part.bytes
	}
	return a.sites(byLine, bytes), byName.names()
}

func (a *analysis) findFileCache() {
	accounts := a.unclaimed(ledger.DataFiles)
	t := a.trendOf(a.Sum(accounts))
	bytes := roseWithTheData(t)
	if a.growth += bytes; !a.isLarge(bytes, t.Steady) {
		return
	}
	summed := a.NewSeries()
	for _, account := range accounts {
		summed.Add(account.Summed)
	}
	finding := Finding{
		Cause: fileCache.Name, Bytes: int64(bytes), BytesPerSecond: t.Rate,
		Summary: "pages of a mapped file stay resident once they are read",
		Remedies: []Remedy{
			remedy("shed-mapped", "map the file again now and then, or call madvise(MADV_DONTNEED) on the part that is read"),
			advice("or read it with read() and not through a mapping"),
		},
	}
	finding.Sites, finding.Holders = a.fileShares(accounts, t, bytes)
	if counting := a.limitCounting(limit.SummedRSS, limit.PSS, limit.Charged); counting != nil && counting.IsAssumed {
		finding.Evidence = []string{counting.Phrase() + " may count these pages, though the kernel could drop them"}
	} else if counting != nil {
		finding.Evidence = []string{counting.Phrase() + " counts these pages, though the kernel could drop them"}
	} else {
		finding.Evidence = []string{"the kernel drops these pages when it needs to, so no limit here kills for them"}
	}
	const countedTwice = 1.2
	if summed.Peak() > countedTwice*t.To {
		finding.Evidence = append(finding.Evidence, fmt.Sprintf("summed RSS counts them once for each process, as %s", size(summed.Peak())))
	}
	a.claim(accounts)
	a.add(finding)
}
