package rules

import (
	"cmp"
	"strings"

	"whymem/internal/analysis/engine"
	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/libraries"
	"whymem/internal/analysis/report"
	"whymem/internal/record"
)

var nativeRetained = &report.Cause{
	ID:      "native-retained",
	Aliases: []string{"leak"},
	Brief:   "live memory that no Python object leads to",
	Means: `C or C++ code has allocated memory and not freed it: a missing free, close or Py_DECREF, or a cache inside a
library. The collector cannot see it. The site is the line that called in; the holder is the library.`,
	Bad: `for n in range(frames):
    image = lib.grab(n)     # the library mallocs the pixels`,
	Fixed: `for n in range(frames):
    image = lib.grab(n)
    lib.release(image)`,
	Traits: report.Traits{IsLive: true},
}

var nativeRetainedRule = register(engine.Rule{
	Cause: nativeRetained, After: []*engine.Rule{pythonRetainedRule},
	Run: func(p *engine.Pass) engine.Result { return engine.Result{Findings: liveGrowth.Of(p).native} },
})

const leakedReference = "Python objects with a leaked reference"

// nativeHolder names the library of a block that nothing leads to.
func nativeHolder(p *engine.Pass, account *ledger.Account, holding ledger.Holding) string {
	switch name := ledger.BaseName(cmp.Or(p.LibraryOf(holding.Stack), p.LibraryOf(account.Stack))); {
	case name == "" && holding.Kind != record.Small && p.Frames[holding.Stack].Library != "":
		return "a library that was not identified"
	case name == "":
		return leakedReference
	case libraries.AllocatesObjects(name):
		return leakedReference + " (from " + name + ")"
	default:
		return name
	}
}

func nativeFinding(r *retention) engine.Finding {
	finding := engine.Finding{
		Cause: nativeRetained, Summary: "native code allocates memory and does not free it",
		Remedies: []report.Remedy{advice("free or close what this call returns; if the library offers no way, report it there")},
	}
	holder, holding := "", r.holders.Largest()
	if names := r.holders.Names(); len(names) > 0 {
		holder = names[0]
	}
	if holding.Reach != "" {
		finding.Evidence = []string{"the heap census found no path to it, from a Python root or from garbage"}
	} else if r.guessed == 0 {
		finding.Remedies[0] = advice("free what is allocated here, or bound the container that keeps it")
	}
	if holding.Reach == record.External || strings.HasPrefix(holder, leakedReference) {
		finding.Summary = "Python objects are kept by references that only native code holds"
		finding.Remedies[0] = advice("an extension that was given these objects keeps them, or lacks a Py_DECREF; release or fix it")
		return finding
	}
	if known := libraries.OfNative(holder); known != nil {
		finding.Summary, finding.Remedies[0] = known.Summary, advice(known.Advice)
	}
	return finding
}
