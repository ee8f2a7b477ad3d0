package rules

import (
	"fmt"
	"slices"

	"whymem/internal/analysis/engine"
	"whymem/internal/analysis/holders"
	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/report"
	"whymem/internal/analysis/trend"
	"whymem/internal/limit"
	"whymem/internal/record"
)

var forkCow = &report.Cause{
	ID:      "fork-cow",
	Aliases: []string{"cow", "copy-on-write"},
	Brief:   "copy-on-write: forked workers copy the pages that they inherited",
	Means: `A forked worker shares its parent's memory until it writes to a page. Reading a Python object writes its
reference count, so a worker that walks a large list of objects ends up with its own copy of all of it. No process's
RSS changes, so the growth shows only in the machine's or the container's total.`,
	Bad:    `self.texts = [line for line in open(path)]        # a million objects`,
	Fixed:  `self.texts = np.array([*open(path, "rb")])        # one object`,
	Traits: report.Traits{Memory: report.CopiedPages, SomeIsNormal: true},
}

var (
	_                 = register(engine.Rule{Cause: forkCow, After: []*engine.Rule{processLeakRule}, Run: findForkCopies})
	passingCopiesRule = register(engine.Rule{Stage: engine.Peaks, After: []*engine.Rule{risingPeaksRule}, Run: findPassingCopies})
)

// Copies that grow evenly stand at half of their growth or more for half of the run.
const standingShare = 1.0 / 3

// The words for copies of libraries' own objects, which no change to the job's data would save.
const (
	copyingImports = "copy their parent's imports, as the collector runs or as they exit"
	freezeImports  = "call gc.freeze() before the fork, so that the collector leaves those objects alone"
)

func findForkCopies(p *engine.Pass) (result engine.Result) {
	accounts := p.Unclaimed(ledger.Copied)
	t := p.TrendOf(p.Sum(accounts))
	copies := copiesAt(p, accounts, t.Last)
	// Every worker copies a few tens of MiB of the interpreter as it warms up, whatever the data.
	isData := sustainedRise(t) >= trend.SmallestFinding*copies.workers
	if result.Growth = t.Growth; isData {
		result.Growth = sustainedRise(t)
	}
	counts := t.Ongoing || isData
	if copies.areOfImports() {
		// An interpreter that shuts down touches all its imports, and a job's last workers all do that at its end.
		counts = isData && p.Usual(p.Sum(accounts)) >= standingShare*result.Growth
	}
	if counts && p.IsLarge(result.Growth, t.Steady) {
		result.Add(copies.finding(p, result.Growth, t.Rate))
	}
	return result
}

func findPassingCopies(p *engine.Pass) (result engine.Result) {
	if copies, isLarge := passingCopies(p); isLarge {
		finding, cause := copies.finding(p, copies.bytes, 0), *forkCow
		finding.Cause, cause.Traits.Opening = &cause, "copies in forked workers raise the peak by"
		finding.IsFollower = len(p.Outcome().Findings) > 0
		finding.Evidence = slices.Insert(finding.Evidence, 1, "the copies go when the workers end, so they raise the peak and do not pile up")
		result.Add(finding)
	}
	return result
}

// forkCopies is what some groups of workers had copied at one sample.
type forkCopies struct {
	accounts       []*ledger.Account
	bytes, workers float64
	groups         *holders.Tally
	sites          *engine.SiteTally
	// ofImports is the share that libraries allocated while they were imported.
	ofImports float64
}

func copiesAt(p *engine.Pass, accounts []*ledger.Account, at int) forkCopies {
	c := forkCopies{accounts: accounts, groups: holders.NewTally(), sites: engine.NewSiteTally()}
	for _, account := range accounts {
		c.bytes, c.workers = c.bytes+account.Bytes[at], c.workers+account.Group.Count[at]
		c.groups.Add(groupName(account.Group, account.Group.Count[at]), ledger.Holding{}, account.Bytes[at])
	}
	isTheirs := func(blame record.Blame) bool {
		return slices.ContainsFunc(accounts, func(account *ledger.Account) bool { return account.Group == p.Members[blame.Process].Group })
	}
	own := engine.NewSiteTally()
	c.sites.AddBlame(p.Ledger, record.CopiedPages, isTheirs)
	own.AddBlame(p.Ledger, record.CopiedPages, isTheirs)
	own.DropImports(p.Frames)
	c.ofImports = (c.sites.Sum() - own.Sum()) / max(c.sites.Sum(), 1)
	return c
}

func (c forkCopies) areOfImports() bool { return c.ofImports > majority }

// passingCopies are those of workers that end, as a DataLoader's do after each epoch. They are large if what they have
// of the job's own data changes what the job has to be given.
func passingCopies(p *engine.Pass) (c forkCopies, isLarge bool) {
	accounts := p.Unclaimed(ledger.Copied)
	if len(accounts) == 0 {
		return c, false
	}
	sum := p.Sum(accounts)
	at := p.First + slices.Index(sum[p.First:], sum[p.First:].Peak())
	c = copiesAt(p, accounts, at)
	data, havePassed := c.bytes*(1-c.ofImports), slices.Min(sum[at:]) < c.bytes/2
	return c, havePassed && len(c.sites.Bytes) > 0 && data >= max(trend.SmallestFinding*c.workers, smallestSpike, spikeShare*(p.Total.Peak()-data))
}

func (c forkCopies) finding(p *engine.Pass, bytes, rate float64) engine.Finding {
	if len(c.sites.Bytes) == 0 && len(c.accounts) > 0 {
		c.sites.Add(c.accounts[0].Group.Origin, c.accounts[0].Group.Stack, bytes)
	}
	counted := "the kernel's limits count the copies, though no process's RSS shows them"
	if counting := p.LimitCounting(limit.SummedRSS, limit.Anonymous); counting != nil && !counting.IsAssumed {
		counted = counting.Phrase() + " goes by RSS, which counted these pages for each worker from the start"
	}
	finding := engine.Finding{
		Bytes: bytes, Rate: rate, Claims: engine.Whole(c.accounts), Sites: p.Sites(c.sites, bytes), Holders: c.groups.Names(),
		Summary:  "copy-on-write (forked workers copy their parent's data as they read it)",
		Evidence: []string{fmt.Sprintf("each worker has copied about %s", size(c.bytes/max(c.workers, 1))), counted},
		Remedies: []report.Remedy{
			advice("keep the data in a few large objects (a numpy or Arrow array), not in many Python objects"),
			remedy("freeze-before-fork", "if it is the collector that touches them, call gc.freeze() before the fork"),
		},
	}
	if c.areOfImports() {
		finding.Summary = "copy-on-write (forked workers " + copyingImports + ")"
		finding.Remedies = slices.Insert(finding.Remedies[:1], 0, remedy("freeze-before-fork", freezeImports))
	}
	return finding
}
