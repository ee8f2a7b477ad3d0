package rules

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"whymem/internal/analysis/engine"
	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/libraries"
	"whymem/internal/record"
	"whymem/internal/units"
)

// The culprit must be that of this share of the watched objects. The rest may have been made just before the watch ended.
const culpritShare = 0.6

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
	switch at := slices.IndexFunc(holding.Cycle, isNative); {
	case at >= 0:
		opaque := holding.Cycle[at]
		finding.Owner = p.OwnerOfModule(opaque.Type)
		finding.Summary = fmt.Sprintf("%s's %s hides a reference cycle from the garbage collector", finding.Owner, opaque.ShortType())
		finding.Evidence = []string{"the heap census found the cycle in the object's fields; its type's tp_traverse does not report it"}
		finding.Remedies[0] = upgradeOrReport(finding.Owner)
	case len(holding.Path) == 0:
	case holding.Path[0].Kind == record.InternedLink:
		finding.Summary = "interned strings pile up"
		finding.Evidence = []string{"the heap census found that only the interpreter holds them"}
		finding.Remedies[0] = advice("Python 3.12 never frees them, so intern none that come from data; on other versions, an extension keeps them")
	default:
		addCulprit(p, finding, holding, what)
	}
}

// rounded keeps two digits of an estimate.
func rounded(count int64) int64 {
	unit := math.Pow(10, max(math.Floor(math.Log10(float64(count)))-1, 0))
	return int64(math.Round(float64(count)/unit) * unit)
}

// culprit is the native code that kept a reference to an object.
type culprit struct {
	library, function      string
	madeIt, isOneOfSeveral bool
}

func addCulprit(p *engine.Pass, finding *engine.Finding, holding ledger.Holding, what string) {
	var watched int
	calls := map[culprit][]record.StackID{}
	for _, watch := range p.Watches {
		for _, object := range watch.Objects {
			if watch.Type != holding.Path[0].Type {
				break
			}
			watched++
			if p.Frames[holding.Stack].Parent == object.Stack && p.NativeStack(object.Stack) == nil {
				object.Stack = holding.Stack // that of its data, from the same call
			}
			if found, call := culpritOf(p, object); found.library != "" {
				calls[found] = append(calls[found], call)
			}
		}
	}
	for found, at := range calls {
		if len(at) < record.FewestWatched || float64(len(at)) < culpritShare*float64(watched) {
			continue
		}
		name, seen := ledger.BaseName(found.library), "had more references after this call than before it"
		if found.madeIt {
			seen = "were made in this call, and no other extension's call added a reference"
		}
		if found.isOneOfSeveral {
			seen = "had more references after several of its calls (" + found.function + "); one that returns its argument is innocent"
		}
		finding.Remedies[0] = advice("look for a missing Py_DECREF in " + name + ", or for a container of its own that is never emptied")
		if finding.Owner = p.OwnerOfFile(found.library); finding.Owner != nil {
			name, finding.Remedies[0] = finding.Owner.String(), upgradeOrReport(finding.Owner)
		}
		finding.Summary = fmt.Sprintf("%s keeps references to %s", name, what)
		finding.Evidence = slices.Insert(finding.Evidence, 0, fmt.Sprintf("%d of %d that were watched %s", len(at), watched, seen))
		if sites := p.SiteOf(at[0], 1).Listed; len(sites) > 0 && !found.isOneOfSeveral {
			site := sites[0]
			site.Bytes, site.Library, site.Symbol = 0, ledger.BaseName(found.library), found.function
			finding.KeptBy = &site
		}
	}
}

// culpritOf returns none where two libraries could have kept the object, or code that the watch cannot see. It sees
// the calls of C functions, but not those of types, operators or Cython's functions.
func culpritOf(p *engine.Pass, object record.WatchedObject) (found culprit, call record.StackID) {
	// A call that returns its argument raises the count too, which Python's and numpy's do all the time.
	rises := slices.DeleteFunc(slices.Clone(object.Rises), func(rise record.Rise) bool { return libraries.HandlesObjects(p.LibraryOf(rise.Call)) })
	for _, rise := range rises {
		switch library := p.LibraryOf(rise.Call); {
		case rise.Before == 0:
		case found.library == "":
			found, call = culprit{library: library, function: rise.Function}, rise.Call
		case library != found.library:
			return culprit{}, 0
		case !slices.Contains(strings.Split(found.function, ", "), rise.Function):
			found.function, found.isOneOfSeveral = found.function+", "+rise.Function, true
		}
	}
	// An object with one reference, which is then passed on, was not leaked at its birth.
	if found.library != "" || (object.FirstCount == 1 && object.HighestCount > 1) {
		return found, call
	}
	if len(rises) > 0 {
		return culprit{library: p.LibraryOf(rises[0].Call), function: rises[0].Function, madeIt: true}, rises[0].Call
	}
	if object.HighestCount > object.FirstCount {
		return culprit{}, 0
	}
	for _, frame := range p.NativeStack(object.Stack) {
		if !libraries.HandlesObjects(frame.Library) && !libraries.IsWrapper(frame) {
			return culprit{library: frame.Library, function: frame.Function, madeIt: true}, object.Stack
		}
	}
	return culprit{}, 0
}
