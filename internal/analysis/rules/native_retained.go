package rules

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"whymem/internal/analysis/engine"
	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/libraries"
	"whymem/internal/analysis/report"
	"whymem/internal/record"
	"whymem/internal/units"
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
	switch {
	case finding.Owner != nil:
		finding.Summary = finding.Owner.String() + " allocates memory in native code and does not free it"
		other := "if it is the cache of a long-lived object, make that object anew from time to time; close what you open"
		if known != nil {
			other = known.Advice
		}
		finding.Remedies = []report.Remedy{upgradeOrReport(finding.Owner), advice(other)}
	case known != nil:
		finding.Summary, finding.Remedies[0] = known.Summary, advice(known.Advice)
	}
	return finding
}

// describeLeakedObjects never blames the library that allocated the objects, since any other may have kept them.
func describeLeakedObjects(p *engine.Pass, finding *engine.Finding, holding ledger.Holding, count int64) {
	what := "Python objects"
	if len(holding.Path) > 0 {
		what = holding.Path[0].ShortType() + " objects"
	}
	if len(holding.Path) == 1 && count > 0 {
		what = "about " + units.Count(rounded(count)) + " " + what
	}
	finding.Summary = what + " are kept by references that only native code holds"
	finding.Evidence = []string{"the heap census found no path to them, from a Python root or from garbage"}
	finding.Remedies[0] = advice("an extension that was given these objects keeps them, or lacks a Py_DECREF: look at the calls that take them")
	isNative := func(link record.Link) bool {
		return strings.Contains(link.Type, ".") && p.OwnerOfModule(link.Type) != nil
	}
	if at := slices.IndexFunc(holding.Cycle, isNative); at >= 0 {
		opaque := holding.Cycle[at]
		finding.Owner = p.OwnerOfModule(opaque.Type)
		finding.Summary = fmt.Sprintf("%s's %s hides a reference cycle from the garbage collector", finding.Owner, opaque.ShortType())
		finding.Evidence = []string{"the heap census found the cycle in the object's fields; its type's tp_traverse does not report it"}
		finding.Remedies[0] = upgradeOrReport(finding.Owner)
	} else if len(holding.Path) > 0 && holding.Path[0].Kind == record.InternedLink {
		finding.Summary = "interned strings pile up"
		finding.Remedies[0] = advice("Python 3.12 never frees them, so intern none that come from data; on other versions, an extension keeps them")
	}
}

// rounded keeps two digits of an estimate.
func rounded(count int64) int64 {
	unit := math.Pow(10, max(math.Floor(math.Log10(float64(count)))-1, 0))
	return int64(math.Round(float64(count)/unit) * unit)
}
