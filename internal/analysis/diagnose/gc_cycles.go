package diagnose

import (
	"fmt"
	"slices"

	"whymem/internal/analysis/ledger"
	"whymem/internal/record"
	"whymem/internal/units"
)

var gcCycles = Cause{
	Name:  "gc-cycles",
	Brief: "dead objects in reference cycles wait for the collector",
	Means: `Nothing leads to these objects any more, but they refer to each other, so only the garbage collector can free
them. It runs by the number of objects and not by their size: a few dead objects that own large arrays can wait for a
long time. Lowering gc's thresholds can make this worse, since it moves them to the oldest generation sooner.`,
	Bad: `for request in requests:
    Trainer().predict(model, request)   # each Trainer is a cycle`,
	Fixed: `trainer = Trainer()
for request in requests:
    trainer.predict(model, request)`,
}

func isGarbage(holding ledger.Holding) bool { return holding.Reach == record.Garbage }

// isTaken reports whether an earlier finding has counted a holding.
func (a *analysis) isTaken(holding ledger.Holding) bool {
	return (a.garbageTaken && isGarbage(holding)) || a.leakedThreads[holding.ByThreads] ||
		(len(a.leakedThreads) > 0 && threadObjectOf(holding) != "")
}

// findGarbage goes by size and not by growth: garbage that is level still takes the memory.
func (a *analysis) findGarbage() {
	garbage, shares := a.NewSeries(), map[*ledger.Account]float64{}
	accounts := a.unclaimed(ledger.Live)
	for _, account := range accounts {
		shares[account] = shareOf(latestCensus(account), isGarbage)
		garbage.AddScaled(account.Bytes, shares[account])
	}
	// Garbage that was left by start-up and then collected is no finding.
	half := a.Index(a.Times[a.first] + a.judgedSeconds()/2)
	bytes := garbage[half:].Peak()
	if bytes < a.threshold {
		return
	}
	peak := half + slices.Index(garbage[half:], bytes)
	sites, holders := newTally(), newHolderTally()
	var seen float64
	for _, account := range accounts {
		if shares[account] == 0 {
			continue
		}
		census := latestCensus(account)
		a.claimed[account] += shares[account]
		seen += shares[account] * census.Bytes
		sites.add(account.Site, account.Stack, shares[account]*account.Bytes[peak])
		a.phases[account.Phase] += shares[account] * account.Bytes[peak]
		for _, holding := range census.Holdings {
			if isGarbage(holding) {
				holders.add(describeHolding(holding), holding, float64(holding.Bytes))
			}
		}
	}
	t := a.trendOf(garbage)
	a.garbageTaken = true
	a.growth += max(t.Growth, bytes-garbage[a.first])
	finding := Finding{
		Cause: gcCycles.Name, Bytes: int64(bytes), Sites: a.sites(sites, bytes), Holders: holders.names(),
		Summary:  "dead objects wait for the garbage collector",
		Evidence: []string{"the heap census found " + size(seen) + " that only garbage leads to"},
		Remedies: []Remedy{
			advice("break the cycle, or reuse one object"),
			remedy("gc", "or call gc.freeze() once after start-up, then gc.collect() every few steps"),
		},
	}
	if t.Ongoing {
		finding.BytesPerSecond = t.Rate
	}
	if holding := holders.largest(); len(holding.Cycle) > 1 {
		root := tellingCycle(holding.Cycle)[0]
		root.Length = 0
		finding.Summary = fmt.Sprintf("dead %s objects wait for the garbage collector", stepName(root))
		finding.Evidence = append(finding.Evidence, fmt.Sprintf("%s held it by %s",
			units.Plural(root.Count, "such cycle", "such cycles"), describePath(holding.Path)))
	}
	a.add(finding)
}
