package rules

import (
	"cmp"
	"slices"

	"whymem/internal/analysis/engine"
	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/libraries"
	"whymem/internal/analysis/report"
	"whymem/internal/units"
)

var threadLeak = &report.Cause{
	ID:      "thread-leak",
	Aliases: []string{"leak"},
	Brief:   "threads pile up, with all that they hold",
	Means: `Threads are started and never end. A thread that waits for ever keeps its stack and every object that its
locals lead to, and the collector can free none of it. The site is the line that started them.`,
	Bad: `def validate():
    batches = Prefetch(source)    # its thread blocks on a full queue
    return score(next(batches))`,
	Fixed: `def validate():
    with Prefetch(source) as batches:   # stops and joins the thread
        return score(next(batches))`,
}

var threadLeakRule = register(engine.Rule{Cause: threadLeak, After: []*engine.Rule{processLeakRule}, Run: findThreadLeaks})

func findThreadLeaks(p *engine.Pass) (result engine.Result) {
	accounts := p.Unclaimed(ledger.Live, ledger.Stacks)
	for _, threads := range p.Threads {
		count, isPiling := pilesUp(p, threads.Count)
		if !isPiling {
			continue
		}
		// They hold what they allocated, and what the census found in their frames. What Thread objects hold cannot be
		// told apart by line, and goes to the first finding.
		target, isFirst := threads.Target, len(result.Findings) == 0
		isTheirs := func(h ledger.Holding) bool {
			return h.ByThreads == threads || (isFirst && libraries.ThreadObjectIn(h.Path) != "")
		}
		held, shares := p.NewSeries(), map[*ledger.Account]float64{}
		for _, account := range accounts {
			census := account.FullCensus()
			if isFirst && census != nil {
				target = cmp.Or(subclassRun(census), target)
			}
			shares[account] = census.Share(isTheirs)
			if account.Thread == threads.Origin && threads.Origin.File != "" {
				shares[account] = 1
			}
			held.AddScaled(account.Bytes, shares[account])
		}
		if addPile(p, &result, pile{
			what: "threads", holder: units.Plural(int(count.To), "thread", "threads") + " running " + cmp.Or(target, "an unknown function"),
			origin: threads.Origin, stack: threads.Stack, count: count, held: held, claims: engine.Claims{Accounts: shares, Holdings: isTheirs},
			advice: "give each thread a way to end and join it, or reuse one pool",
		}) {
			accounts = slices.DeleteFunc(accounts, func(account *ledger.Account) bool { return shares[account] >= 1 })
		}
	}
	return result
}

// subclassRun names the run method of a subclass of Thread that a census met, or gives "".
func subclassRun(census *ledger.Census) (method string) {
	for _, holding := range census.Holdings {
		if object := libraries.ThreadObjectIn(holding.Path); object != "" && object != libraries.PlainThread {
			method = object + ".run"
		}
	}
	return method
}
