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

var _ = register(engine.Rule{Cause: forkCow, After: []*engine.Rule{processLeakRule}, Run: findForkCopies})

func findForkCopies(p *engine.Pass) (result engine.Result) {
	accounts := p.Unclaimed(ledger.Copied)
	t := p.TrendOf(p.Sum(accounts))
	var workers float64
	groups := holders.NewTally()
	for _, account := range accounts {
		workers += account.Group.Count[t.Last]
		groups.Add(groupName(account.Group, account.Group.Count[t.Last]), ledger.Holding{}, account.Bytes[t.Last])
	}
	bytes := t.Growth
	// Every worker copies a few tens of MiB of the interpreter as it warms up, whatever the data.
	isData := sustainedRise(t) >= trend.SmallestFinding*workers
	if isData {
		bytes = sustainedRise(t)
	}
	result.Growth = bytes
	if !p.IsLarge(bytes, t.Steady) || (!t.Ongoing && !isData) {
		return result
	}
	sites := engine.NewSiteTally()
	sites.AddBlame(p.Ledger, record.CopiedPages, func(blame record.Blame) bool {
		return slices.ContainsFunc(accounts, func(account *ledger.Account) bool { return account.Group == p.Members[blame.Process].Group })
	})
	if len(sites.Bytes) == 0 && len(accounts) > 0 {
		sites.Add(accounts[0].Group.Origin, accounts[0].Group.Stack, bytes)
	}
	counted := "the kernel's limits count the copies, though no process's RSS shows them"
	if counting := p.LimitCounting(limit.SummedRSS, limit.Anonymous); counting != nil && !counting.IsAssumed {
		counted = counting.Phrase() + " goes by RSS, which counted these pages for each worker from the start"
	}
	result.Add(engine.Finding{
		Bytes: bytes, Rate: t.Rate, Claims: engine.Whole(accounts), Sites: p.Sites(sites, bytes), Holders: groups.Names(),
		Summary:  "copy-on-write (forked workers copy their parent's data as they read it)",
		Evidence: []string{fmt.Sprintf("each worker has copied about %s", size(t.To/max(workers, 1))), counted},
		Remedies: []report.Remedy{
			advice("keep the data in a few large objects (a numpy or Arrow array), not in many Python objects"),
			remedy("freeze-before-fork", "if it is the collector that touches them, call gc.freeze() before the fork"),
		},
	})
	return result
}
