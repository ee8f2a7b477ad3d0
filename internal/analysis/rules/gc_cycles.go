package rules

import (
	"fmt"
	"slices"

	"whymem/internal/analysis/engine"
	"whymem/internal/analysis/holders"
	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/report"
	"whymem/internal/record"
	"whymem/internal/units"
)

var gcCycles = &report.Cause{
	ID:      "gc-cycles",
	Aliases: []string{"cycles", "garbage"},
	Brief:   "dead objects in reference cycles wait for the collector",
	Means: `Nothing leads to these objects any more, but they refer to each other, so only the garbage collector can free
them. It runs by the number of objects and not by their size: a few dead objects that own large arrays can wait for a
long time. Lowering gc's thresholds can make this worse, since it moves them to the oldest generation sooner.`,
	Bad: `for request in requests:
    Trainer().predict(model, request)   # each Trainer is a cycle`,
	Fixed: `trainer = Trainer()
for request in requests:
    trainer.predict(model, request)`,
	Traits: report.Traits{IsRelievable: true, SomeIsNormal: true, Opening: "garbage that waits for the collector takes up to"},
}

var gcCyclesRule = register(engine.Rule{Cause: gcCycles, After: []*engine.Rule{threadLeakRule}, Run: findGarbage})

func isGarbage(holding ledger.Holding) bool { return holding.Reach == record.Garbage }

// findGarbage goes by size and not by growth: garbage that is level still takes the memory.
func findGarbage(p *engine.Pass) (result engine.Result) {
	garbage, shares := p.NewSeries(), map[*ledger.Account]float64{}
	accounts := p.Unclaimed(ledger.Live)
	isOurs := func(holding ledger.Holding) bool { return isGarbage(holding) && !p.IsTaken(holding) }
	for _, account := range accounts {
		shares[account] = min(account.FullCensus().Share(isOurs), p.Left(account))
		garbage.AddScaled(account.Bytes, shares[account])
	}
	// Garbage that was left by start-up and then collected is no finding.
	half := p.Index(p.Times[p.First] + p.JudgedSeconds()/2)
	bytes := garbage[half:].Peak()
	if bytes < p.Threshold {
		return result
	}
	peak := half + slices.Index(garbage[half:], bytes)
	sites, cycles := engine.NewSiteTally(), holders.NewTally()
	sites.IsByAccount = true
	var seen float64
	for _, account := range accounts {
		if shares[account] == 0 {
			continue
		}
		census := account.FullCensus()
		seen += shares[account] * census.Bytes
		sites.Add(account.Site, account.Stack, shares[account]*account.Bytes[peak])
		result.AddToPhase(account.Phase, shares[account]*account.Bytes[peak])
		for _, holding := range census.Holdings {
			if isOurs(holding) {
				cycles.Add(holders.Describe(holding), holding, float64(holding.Bytes))
			}
		}
	}
	t := p.TrendOf(garbage)
	result.Growth = max(t.Growth, bytes-garbage[p.First])
	finding := engine.Finding{
		Bytes: bytes, Claims: engine.Claims{Accounts: shares, Holdings: isGarbage}, Sites: p.Sites(sites, bytes), Holders: cycles.Names(),
		Holdings: cycles.Holdings(),
		Summary:  "dead objects wait for the garbage collector",
		Evidence: []string{"the heap census found " + size(seen) + " that only garbage leads to"},
		Remedies: []report.Remedy{
			advice("break the cycle, or reuse one object"),
			remedy("gc", "or call gc.freeze() once after start-up, then gc.collect() every few steps"),
		},
	}
	if t.Ongoing {
		finding.Rate = t.Rate
	}
	if holding := cycles.Largest(); len(holding.Cycle) > 1 {
		root := holders.FromItsFunction(holding.Cycle)[0]
		root.Length = 0
		finding.Summary = fmt.Sprintf("dead %s objects wait for the garbage collector", holders.StepName(root))
		finding.Evidence = append(finding.Evidence, fmt.Sprintf("%s held it by %s",
			units.Plural(root.Count, "such cycle", "such cycles"), holders.DescribePath(holding.Path)))
	}
	result.Add(finding)
	return result
}
