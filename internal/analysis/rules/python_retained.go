package rules

import (
	"strings"

	"whymem/internal/analysis/engine"
	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/libraries"
	"whymem/internal/analysis/report"
	"whymem/internal/record"
)

var pythonRetained = &report.Cause{
	ID:      "python-retained",
	Aliases: []string{"leak"},
	Brief:   "Python objects that are still reachable keep piling up",
	Means: `A global, or a local of a running function, leads to more and more objects: a list, a cache, a queue, a
stored exception, a view of a large array, a tensor with its autograd graph. No collection can free them. The site is
the line that allocated the memory; the holder is the path that keeps it, and that is usually the line to change.`,
	Bad: `for batch in loader:
    total += loss_of(batch)         # keeps every batch's graph`,
	Fixed: `for batch in loader:
    total += loss_of(batch).item()`,
	Traits: report.Traits{IsLive: true},
}

var pythonRetainedRule = register(engine.Rule{
	Cause: pythonRetained, After: []*engine.Rule{sharedMemoryRule, gcCyclesRule},
	// This rule answers for the sums of all live memory, whichever cause has the findings.
	Run: func(p *engine.Pass) engine.Result {
		live := liveGrowth.Of(p)
		live.Findings = live.python
		return live.Result
	},
})

// Growth is bounded if a bounded container has this share of it.
const boundedShare = 0.9

func pythonFinding(p *engine.Pass, r *retention) engine.Finding {
	holding := r.holders.Largest()
	finding := engine.Finding{
		Cause: pythonRetained, Summary: "objects pile up that Python can still reach",
		Remedies: []report.Remedy{advice("let go of them where they are held: keep a summary, bound the container, or write them out")},
	}
	if len(holding.Path) == 0 {
		finding.Remedies[0] = advice("find what keeps the objects from this line, and keep fewer")
		return finding
	}
	finding.Evidence = []string{"the heap census found a path to them, so no collection can free them"}
	if holding.Kind == record.Mapped && holding.Hops > 1 && holding.RestsOnFewObjects() {
		finding.IsGuess = true
		finding.Evidence = []string{"one object points into a library's pool, where sizes are estimated and freed memory looks the same"}
	}
	known := libraries.OfStack(p.Frames.Stack(holding.Stack))
	if known == nil {
		known = libraries.OfPath(holding.Held, holding.Path)
	} else { // the library's own tables lead to the same memory, but the user can act only on their own object
		r.holders.Prefer(func(h ledger.Holding) bool { return len(h.Path) > 0 && rootOwner(p, h.Path[0]) == nil })
		holding = r.holders.Largest()
	}
	root := holding.Path[0]
	finding.Owner = rootOwner(p, root)
	const unregister = "close or unregister each one when you are done with it, or reuse one"
	object, keeper := keepingObject(p, holding)
	switch registry := registryOf(p, root); {
	case known != nil && (finding.Owner == nil || known.IsByDesign):
		finding.Summary, finding.Remedies[0] = known.Summary, advice(known.Advice)
		finding.PinsHeap = known.PinsHeap
		finding.IsBounded = known.IsBounded && float64(r.holders.Holdings()[0].Bytes) >= boundedShare*r.bytes
	case finding.Owner != nil:
		finding.Summary = finding.Owner.String() + " keeps them in a cache or registry of its own"
		finding.Evidence = []string{"the heap census found a path from that library's globals, and no reference from your code"}
		finding.Remedies = []report.Remedy{upgradeOrReport(finding.Owner), advice("if the library has a way to, " + unregister)}
	case keeper != nil:
		finding.Owner, finding.Summary = keeper, keeper.String()+" keeps them in a private container of a "+object.ShortType()
		finding.Remedies = []report.Remedy{
			advice("clear or close that " + object.ShortType() + " if it has a way to, or make it anew from time to time"),
			upgradeIfWrong(keeper),
		}
	case registry != "":
		finding.Summary, finding.Remedies[0] = registry+" keeps them in a registry of its own", advice(unregister)
	}
	return finding
}

// registryOf names the interpreter or the library whose global a path starts at, or gives "" for the user's own.
func registryOf(p *engine.Pass, root record.Link) string {
	if root.Kind == record.InterpreterLink {
		return "the interpreter"
	}
	name, _, _ := strings.Cut(root.Label, ".")
	for _, frame := range p.Frames {
		if module := frame.Module(); root.Kind == record.ModuleLink && (module == name+".py" || strings.HasPrefix(module, name+"/")) {
			return name
		}
	}
	return ""
}

// rootOwner is the distribution in whose globals a path starts, or nil.
func rootOwner(p *engine.Pass, root record.Link) *ledger.Owner {
	if root.Kind != record.ModuleLink {
		return nil
	}
	return p.OwnerOfModule(root.Label)
}
