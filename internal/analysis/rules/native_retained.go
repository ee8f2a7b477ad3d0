package rules

import (
	"cmp"
	"slices"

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
	Traits: report.Traits{IsLive: true, IsNative: true},
}

var nativeRetainedRule = register(engine.Rule{
	Cause: nativeRetained, After: []*engine.Rule{pythonRetainedRule},
	Run: func(p *engine.Pass) engine.Result { return engine.Result{Findings: liveGrowth.Of(p).native} },
})

// nativeHolder names the library of a block that nothing leads to.
func nativeHolder(p *engine.Pass, account *ledger.Account, holding ledger.Holding) string {
	switch name := ledger.BaseName(cmp.Or(p.Allocator(holding.Stack).Library, p.Allocator(account.Stack).Library)); {
	case name == "" && holding.Kind != record.Small && p.Frames[holding.Stack].Library != "":
		return "a library that was not identified"
	case name == "" || libraries.AllocatesObjects(name):
		return unknownObjects
	default:
		return name
	}
}

const unknownObjects = "Python objects or their buffers, of unknown type"

func nativeFinding(p *engine.Pass, r *retention) engine.Finding {
	finding := engine.Finding{
		Cause: nativeRetained, Summary: "native code allocates memory and does not free it",
		Remedies: []report.Remedy{advice("free or close what this call returns; if the library offers no way, report it there")},
	}
	var largest report.Holding
	if holdings := r.holders.Holdings(); len(holdings) > 0 {
		largest = holdings[0]
	}
	holding := r.holders.Largest()
	switch {
	case holding.Reach == record.External || largest.Path == unknownObjects:
		describeLeakedObjects(p, &finding, holding, largest.Objects)
		return finding
	case holding.HadStalePath:
		finding.IsGuess = true
		finding.Evidence = []string{"the heap census found only one pointer to it, in an unrelated object, which is most likely stale"}
	case holding.Reach != "":
		finding.Evidence = []string{"the heap census found no path to it, from a Python root or from garbage"}
	case r.guessed == 0:
		finding.Remedies[0] = advice("free what is allocated here, or bound the container that keeps it")
	}
	if holding.Reach != "" && holding.Kind == record.Mapped {
		finding.IsGuess = true
		finding.Evidence = append(finding.Evidence, "it lies in a pool that the library maps by itself, where freed memory looks the same")
	}
	known := libraries.OfNative(largest.Path)
	finding.Owner = allocatingOwner(p, holding.Stack)
	other := "if it is the cache of a long-lived object, make that object anew from time to time; close what you open"
	if known != nil {
		other = known.Advice
	}
	switch {
	case finding.Owner != nil && finding.IsGuess:
		finding.Summary = finding.Owner.String() + " holds more and more native memory"
		finding.Remedies = []report.Remedy{advice(other), upgradeIfWrong(finding.Owner)}
	case finding.Owner != nil:
		finding.Summary = finding.Owner.String() + " allocates memory in native code and does not free it"
		finding.Remedies = []report.Remedy{upgradeOrReport(finding.Owner), advice(other)}
	case known != nil:
		finding.Summary, finding.Remedies[0] = known.Summary, advice(known.Advice)
	}
	if id, text := libraries.PurgeOf(largest.Path); id != "" && holding.Kind == record.Mapped {
		finding.Remedies = slices.Insert(finding.Remedies, 0, remedy(id, text))
	}
	return finding
}
