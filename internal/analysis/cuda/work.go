package cuda

import (
	"slices"

	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/libraries"
	"whymem/internal/units"
)

const (
	// A process works where it is busy in more than this share of the readings.
	busyShare = 0.05
	// A barrier or a probe allocates a few numbers, a few times. Any model takes more, if only as cuBLAS's workspace.
	tokenBytes, tokenAllocations = 64 * units.KiB, 64
)

// OnlyLoaded is what IdleByTorch says of a device that a checkpoint was restored to.
const OnlyLoaded = "torch allocated there only to load a checkpoint"

// IsBusy reports whether the driver saw the process run kernels there.
func IsBusy(t *ledger.GPUUsage) bool { return float64(t.Busy) > busyShare*float64(t.Busy+t.Idle) }

// IdleByTorch says how torch's counts show that it does no work on a device, or gives "".
func (g *Facts) IdleByTorch(t *ledger.GPUUsage) string {
	if g.IsFailedLoad(t) {
		return OnlyLoaded
	}
	if len(t.Torch) == 0 {
		return ""
	}
	call, last := g.CallIn(t.Creation), t.Torch[len(t.Torch)-1]
	halfway := t.Torch[t.Allocated.Index(t.Allocated.Times[0]+t.Allocated.Seconds()/2)]
	switch needed := t.Needed.Bytes.Peak(); {
	case last.Allocations == 0 && t.Reserved.Bytes.Peak() == 0:
		return "torch never allocated there"
	case needed <= tokenBytes && (last.Allocations <= tokenAllocations || call == libraries.BarrierCall):
		return "torch allocated next to nothing there"
	case call == libraries.LoadCall && halfway.Allocations == last.Allocations && g.allocatesElsewhere(t, last.Allocated == 0):
		return OnlyLoaded
	default:
		return ""
	}
}

// allocatesElsewhere reports whether a process went on to allocate on another device while it did not on this one.
func (g *Facts) allocatesElsewhere(t *ledger.GPUUsage, isFreed bool) bool {
	halfway := t.Allocated.Times[0] + t.Allocated.Seconds()/2
	return slices.ContainsFunc(g.GPUUsagesOf(t.Process.ID), func(other *ledger.GPUUsage) bool {
		if other == t || len(other.Torch) == 0 {
			return false
		}
		last, before := other.Torch[len(other.Torch)-1], other.Torch[max(other.Allocated.Index(halfway), 0)]
		return last.Allocations > before.Allocations || isFreed && other.Needed.Bytes.Peak() > tokenBytes
	})
}

// Works reports whether a usage is known to be used, whatever its neighbours hold.
func (g *Facts) Works(t *ledger.GPUUsage) bool {
	if len(t.Torch) > 0 && g.IdleByTorch(t) == "" {
		return true
	}
	return IsBusy(t) && g.CallIn(t.Creation) != libraries.BarrierCall || beyondTorch(t) > LargestContext
}

// beyondTorch is the size of a usage's context and other libraries, or 0.
func beyondTorch(t *ledger.GPUUsage) float64 {
	return max(t.Driver.Bytes.Peak()-t.Reserved.Bytes.Peak(), 0)
}

// Workplace returns the usage that holds most among a process's others, preferring those known to work; or nil.
func (g *Facts) Workplace(process int, except *ledger.GPU) (best *ledger.GPUUsage) {
	for _, t := range g.GPUUsagesOf(process) {
		if t.GPU != except && (best == nil || g.Works(t) && !g.Works(best) || g.Works(t) == g.Works(best) && t.Peak() > best.Peak()) {
			best = t
		}
	}
	return best
}
