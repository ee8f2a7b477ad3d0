package diagnose

import (
	"cmp"

	"whymem/internal/analysis/ledger"
	"whymem/internal/units"
)

var threadLeak = Cause{
	Name:  "thread-leak",
	Brief: "threads pile up, with all that they hold",
	Means: `Threads are started and never end. A thread that waits for ever keeps its stack and every object that its
locals lead to, and the collector can free none of it. The site is the line that started them.`,
	Bad: `def validate():
    batches = Prefetch(source)    # its thread blocks on a full queue
    return score(next(batches))`,
	Fixed: `def validate():
    with Prefetch(source) as batches:   # stops and joins the thread
        return score(next(batches))`,
}

// threadObjectOf returns the type of the Thread that a holding's path passes, which keeps its arguments, or "".
func threadObjectOf(holding ledger.Holding) string {
	for i, link := range holding.Path {
		isRegistered := i == 2 && holding.Path[0].Label == "threading" && holding.Path[1].Edge == "_active"
		if isRegistered || link.Type == "Thread" || link.Type == "Timer" {
			return link.Type
		}
	}
	return ""
}

func (a *analysis) findThreadLeaks() {
	for _, threads := range a.Threads {
		count, piling := a.pilesUp(threads.Count)
		if !piling {
			continue
		}
		// They hold what they allocated, and what the census found in their frames or their Thread objects.
		target := threads.Target
		isTheirs := func(h ledger.Holding) bool {
			if object := threadObjectOf(h); object != "" && len(a.leakedThreads) == 0 {
				if object != "Thread" {
					target = object + ".run"
				}
				return true
			}
			return h.ByThreads == threads
		}
		held, shares := a.NewSeries(), map[*ledger.Account]float64{}
		for _, account := range a.unclaimed(ledger.Live, ledger.Stacks) {
			share := shareOf(latestCensus(account), isTheirs)
			if account.Thread == threads.Origin && threads.Origin.File != "" {
				share = 1
			}
			shares[account] = share
			held.AddScaled(account.Bytes, share)
		}
		holder := units.Plural(int(count.To), "thread", "threads") + " running " + cmp.Or(target, "an unknown function")
		if a.addPile(pile{
			cause: threadLeak, what: "threads", holder: holder, origin: threads.Origin, stack: threads.Stack,
			count: count, held: held, advice: "give each thread a way to end and join it, or reuse one pool",
		}) {
			a.leakedThreads[threads] = true
			for account, share := range shares {
				a.claimed[account] += share
			}
		}
	}
}
