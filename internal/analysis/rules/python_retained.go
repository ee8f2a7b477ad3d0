package rules

import (
	"strings"

	"whymem/internal/analysis/engine"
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
	if known := libraries.OfPath(holding.Held, holding.Path); known != nil {
		finding.Summary, finding.Remedies[0] = known.Summary, advice(known.Advice)
	} else if owner := registryOwner(p, holding.Path[0]); owner != "" {
		finding.Summary = owner + " keeps them in a registry of its own"
		finding.Remedies[0] = advice("close or unregister each one when you are done with it, or reuse one")
	}
	return finding
}

// registryOwner names the library whose global a path starts at, or gives "" for the user's own.
func registryOwner(p *engine.Pass, root record.Link) string {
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
