package diagnose

import (
	"fmt"
	"slices"

	"whymem/internal/analysis/ledger"
	"whymem/internal/limit"
	"whymem/internal/record"
	"whymem/internal/units"
)

var forkCow = Cause{
	Name:  CauseForkCow,
	Brief: "forked workers copy the pages that they inherited",
	Means: `A forked worker shares its parent's memory until it writes to a page. Reading a Python object writes its
reference count, so a worker that walks a large list of objects ends up with its own copy of all of it. No process's
RSS changes, so the growth shows only in the machine's or the container's total.`,
	Bad:   `self.texts = [line for line in open(path)]        # a million objects`,
	Fixed: `self.texts = np.array([*open(path, "rb")])        # one object`,
}

func teamName(team *ledger.Team, count float64) string {
	what := units.Plural(int(count), "process", "processes")
	if team.Target != "" {
		return what + " running " + team.Target
	}
	return what + " of " + team.Command
}

func (a *analysis) findForkCopies() {
	accounts := a.unclaimed(ledger.Copied)
	t := a.trendOf(a.Sum(accounts))
	var workers float64
	holders := newHolderTally()
	for _, account := range accounts {
		workers += account.Team.Count[t.Last]
		holders.add(teamName(account.Team, account.Team.Count[t.Last]), ledger.Holding{}, account.Bytes[t.Last])
	}
	bytes := t.Growth
	// Every worker copies a few tens of MiB of the interpreter as it warms up, whatever the data.
	isData := roseWithTheData(t) >= smallestFinding*workers
	if isData {
		bytes = roseWithTheData(t)
	}
	if a.growth += bytes; !a.isLarge(bytes, t.Steady) || (!t.Ongoing && !isData) {
		return
	}
	sites := newTally()
	a.addBlame(sites, record.CopiedPages, func(blame record.Blame) bool {
		return slices.ContainsFunc(accounts, func(account *ledger.Account) bool { return account.Team == a.Members[blame.Process].Team })
	})
	if len(sites.bytes) == 0 && len(accounts) > 0 {
		sites.add(accounts[0].Team.Origin, accounts[0].Team.Stack, bytes)
	}
	counted := "the kernel's limits count the copies, though no process's RSS shows them"
	if counting := a.limitCounting(limit.SummedRSS, limit.Anonymous); counting != nil && !counting.IsAssumed {
		counted = counting.Phrase() + " goes by RSS, which counted these pages for each worker from the start"
	}
	a.claim(accounts)
	a.add(Finding{
		Cause: forkCow.Name, Bytes: int64(bytes), BytesPerSecond: t.Rate, Sites: a.sites(sites, bytes), Holders: holders.names(),
		Summary:  "forked workers copy their parent's data as they read it",
		Evidence: []string{fmt.Sprintf("each worker has copied about %s", size(t.To/max(workers, 1))), counted},
		Remedies: []Remedy{
			advice("keep the data in a few large objects (a numpy or Arrow array), not in many Python objects"),
			remedy("freeze-before-fork", "if it is the collector that touches them, call gc.freeze() before the fork"),
		},
	})
}
