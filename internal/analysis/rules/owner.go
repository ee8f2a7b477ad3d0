package rules

import (
	"cmp"
	"slices"
	"strings"

	"whymem/internal/analysis/engine"
	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/libraries"
	"whymem/internal/analysis/report"
	"whymem/internal/record"
)

// upgradeOrReport is the advice for memory that a library's own code keeps.
func upgradeOrReport(owner *ledger.Owner) report.Remedy {
	return advice("your code holds none of it, so the fault is most likely not yours: try the latest " + owner.Package +
		"; if that grows too, send its maintainers `whymem report --markdown`")
}

// upgradeIfWrong is for memory that the library may have been told to keep.
func upgradeIfWrong(owner *ledger.Owner) report.Remedy {
	return advice("if it should not keep them, try the latest " + owner.Package + ", or send its maintainers `whymem report --markdown`")
}

// allocatingOwner is the distribution whose native code made a stack's allocation, or nil. Python, numpy, torch and
// their like allocate for whoever asks, so they own nothing.
func allocatingOwner(p *engine.Pass, stack record.StackID) *ledger.Owner {
	library := p.Allocator(stack).Library
	if name := ledger.BaseName(library); libraries.AllocatesObjects(name) || libraries.ServesPython(name) || libraries.CallsForeign(name) {
		return nil
	}
	return p.OwnerOfFile(library)
}

// A container with fewer items than this is not what grows.
const fewestItems = 16

// keepingObject finds a library's object that fills a private container of its own, with what the library itself makes.
// That rules out a container that the user fills, and a large value such as a DataFrame.
func keepingObject(p *engine.Pass, holding ledger.Holding) (object record.Link, owner *ledger.Owner) {
	var attribute string
	for _, link := range holding.Path {
		attribute = cmp.Or(link.Edge, attribute)
		if link.Count > 1 {
			break
		}
		if link.Module != "" && !libraries.IsContainer(link) {
			object, attribute = link, ""
		} else if link.Length >= fewestItems && libraries.IsContainer(link) && link.Kind == "" && strings.HasPrefix(attribute, "_") {
			if owner = p.OwnerOfModule(object.Module); owner != nil && madeBy(p, holding.Stack, *owner) {
				return object, owner
			}
		}
	}
	return record.Link{}, nil
}

// madeBy reports whether a stack passes a distribution's code after the last of the user's.
func madeBy(p *engine.Pass, stack record.StackID, owner ledger.Owner) bool {
	for _, frame := range slices.Backward(p.Frames.Stack(stack)) {
		if its := p.OwnerOfFile(frame.File); frame.IsUser() || (its != nil && *its == owner) {
			return !frame.IsUser()
		}
	}
	return false
}
