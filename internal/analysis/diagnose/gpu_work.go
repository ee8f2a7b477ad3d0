package diagnose

import (
	"slices"

	"whymem/internal/analysis/ledger"
	"whymem/internal/units"
)

const (
	// A process works where it is busy in more than this share of the readings.
	busyShare = 0.05
	// A barrier or a probe allocates a few numbers, a few times. Any model takes more, if only as cuBLAS's workspace.
	tokenBytes, tokenAllocations = 64 * units.KiB, 64
)

const onlyLoaded = "torch allocated there only to load a checkpoint"

func isBusy(t *ledger.Tenancy) bool { return float64(t.Busy) > busyShare*float64(t.Busy+t.Idle) }

// idleByTorch says how torch's counts show that it does no work on a device, or gives "".
func (g *gpuAnalysis) idleByTorch(t *ledger.Tenancy) string {
	if g.isFailedLoad(t) {
		return onlyLoaded
	}
	if len(t.Torch) == 0 {
		return ""
	}
	call, last := g.callIn(t.Creation), t.Torch[len(t.Torch)-1]
	halfway := t.Torch[t.Allocated.Index(t.Allocated.Times[0]+t.Allocated.Seconds()/2)]
	switch needed := t.Needed.Bytes.Peak(); {
	case last.Allocations == 0 && t.Reserved.Bytes.Peak() == 0:
		return "torch never allocated there"
	case needed <= tokenBytes && last.Allocated == 0 && (last.Allocations <= tokenAllocations || call == barrierCall):
		return "torch allocated next to nothing there"
	case call == loadCall && halfway.Allocations == last.Allocations && g.allocatesElsewhere(t, last.Allocated == 0):
		return onlyLoaded
	default:
		return ""
	}
}

// allocatesElsewhere reports whether a process went on to allocate on another device while it did not on this one.
func (g *gpuAnalysis) allocatesElsewhere(t *ledger.Tenancy, isFreed bool) bool {
	halfway := t.Allocated.Times[0] + t.Allocated.Seconds()/2
	return slices.ContainsFunc(g.TenanciesOf(t.Process.ID), func(other *ledger.Tenancy) bool {
		if other == t || len(other.Torch) == 0 {
			return false
		}
		last, before := other.Torch[len(other.Torch)-1], other.Torch[max(other.Allocated.Index(halfway), 0)]
		return last.Allocations > before.Allocations || isFreed && other.Needed.Bytes.Peak() > tokenBytes
	})
}

// works reports whether a tenancy is known to be used, whatever its neighbours hold.
func (g *gpuAnalysis) works(t *ledger.Tenancy) bool {
	if len(t.Torch) > 0 && g.idleByTorch(t) == "" {
		return true
	}
	return isBusy(t) && g.callIn(t.Creation) != barrierCall || beyondTorch(t) > largestContext
}

// beyondTorch is the size of a tenancy's context and other libraries, or 0.
func beyondTorch(t *ledger.Tenancy) float64 {
	return max(t.Driver.Bytes.Peak()-t.Reserved.Bytes.Peak(), 0)
}

// workplace returns the tenancy that holds most among a process's others, preferring those known to work; or nil.
func (g *gpuAnalysis) workplace(process int, except *ledger.GPU) (best *ledger.Tenancy) {
	for _, t := range g.TenanciesOf(process) {
		if t.GPU != except && (best == nil || g.works(t) && !g.works(best) || g.works(t) == g.works(best) && t.Peak() > best.Peak()) {
			best = t
		}
	}
	return best
}
