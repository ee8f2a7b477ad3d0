package rules

import (
	"whymem/internal/analysis/engine"
	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/libraries"
	"whymem/internal/analysis/report"
	"whymem/internal/record"
)

// upgradeOrReport is the advice for memory that a library's own code keeps.
func upgradeOrReport(owner *ledger.Owner) report.Remedy {
	return advice("your code holds none of it, so it is not at fault: try the latest " + owner.Package +
		"; if that grows too, send its maintainers `whymem report --markdown`")
}

// allocatingOwner is the distribution whose native code made a stack's allocation, or nil. Python, numpy, torch and
// their like allocate for whoever asks, so they own nothing.
func allocatingOwner(p *engine.Pass, stack record.StackID) *ledger.Owner {
	library := p.Allocator(stack).Library
	if name := ledger.BaseName(library); libraries.AllocatesObjects(name) || libraries.ServesPython(name) {
		return nil
	}
	return p.OwnerOfFile(library)
}
