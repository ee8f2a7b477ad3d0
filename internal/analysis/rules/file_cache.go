package rules

import (
	"fmt"

	"whymem/internal/analysis/engine"
	"whymem/internal/analysis/holders"
	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/report"
	"whymem/internal/analysis/trend"
	"whymem/internal/limit"
)

var fileCache = &report.Cause{
	ID:      "file-cache",
	Aliases: []string{"page-cache", "mmap"},
	Brief:   "clean pages of mapped files",
	Means: `Each page of a mapped file that is read stays in the process's RSS, once for every worker that read it. The
kernel can drop these pages at any time, so they do not bring an OOM kill. They do kill a job under Slurm, where that
enforces its limit by adding up RSS, and they make every RSS plot look like a leak.`,
	Bad: `tokens = np.memmap("train.bin", mode="r")
for start in starts:
    use(tokens[start:start + block])`,
	Fixed: `for start in starts:
    tokens = np.memmap("train.bin", mode="r")   # the old mapping goes
    use(tokens[start:start + block])`,
	Traits: report.Traits{Memory: report.FilePages, Opening: "RSS grows as mapped files are read, by"},
}

var _ = register(engine.Rule{Cause: fileCache, After: []*engine.Rule{sharedMemoryRule}, Run: findFileCache})

// A rise over this many samples was the job working through its data, and stopped only because the data ran out.
const sustainedSamples = 5

// sustainedRise is the size of a rise that is a finding whether or not it has stopped, or else the trend's growth.
func sustainedRise(t trend.Trend) float64 {
	if t.Rises >= sustainedSamples {
		return t.Rise
	}
	return t.Growth
}

// fileFinding shares some growth among files, by holder and by site.
func fileFinding(p *engine.Pass, result *engine.Result, accounts []*ledger.Account, t trend.Trend) engine.Finding {
	byLine, byName := engine.NewSiteTally(), holders.NewTally()
	for _, part := range p.Apportion(accounts, t) {
		byLine.Add(part.Site, part.Stack, part.Growth)
		byName.Add(part.Holder(), ledger.Holding{}, part.Growth)
		result.AddToPhase(part.Phase, part.Growth)
	}
	return engine.Finding{Bytes: t.Growth, Rate: t.Rate, Claims: engine.Whole(accounts), Sites: p.Sites(byLine, t.Growth), Holders: byName.Names()}
}

func findFileCache(p *engine.Pass) (result engine.Result) {
	accounts := p.Unclaimed(ledger.DataFiles)
	t := p.TrendOf(p.Sum(accounts))
	t.Growth = sustainedRise(t)
	result.Growth = t.Growth
	if !p.IsLarge(t.Growth, t.Steady) {
		return result
	}
	finding := fileFinding(p, &result, accounts, t)
	finding.Summary = "pages of a mapped file stay resident once they are read"
	finding.Remedies = []report.Remedy{
		remedy("shed-mapped", "map the file again now and then, or call madvise(MADV_DONTNEED) on the part that is read"),
		advice("or read it with read() and not through a mapping"),
	}
	if counting := p.LimitCounting(limit.SummedRSS, limit.PSS, limit.Charged); counting != nil && counting.IsAssumed {
		finding.Evidence = []string{counting.Phrase() + " may count these pages, though the kernel could drop them"}
	} else if counting != nil {
		finding.Evidence = []string{counting.Phrase() + " counts these pages, though the kernel could drop them"}
	} else {
		finding.Evidence = []string{"the kernel drops these pages when it needs to, so no limit here kills for them"}
	}
	summed := p.NewSeries()
	for _, account := range accounts {
		summed.Add(account.Summed)
	}
	const countedTwice = 1.2
	if summed.Peak() > countedTwice*t.To {
		finding.Evidence = append(finding.Evidence, fmt.Sprintf("summed RSS counts them once for each process, as %s", size(summed.Peak())))
	}
	result.Add(finding)
	return result
}
