package rules

import (
	"slices"

	"whymem/internal/analysis/engine"
	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/libraries"
	"whymem/internal/analysis/trend"
)

var lazyLoading = remedy(libraries.LazyLoadingID, libraries.LazyLoading)

var eagerLoadingRule = register(engine.Rule{Stage: engine.Devices, Run: onDevices(deviceRule.noteEagerLoading)})

func (g deviceRule) noteEagerLoading() {
	heaps := slices.DeleteFunc(g.Select(ledger.Live, ledger.Imported), func(a *ledger.Account) bool { return a.CUDA != libraries.CUDADriver })
	// Kernels are loaded into a context, which the driver's heap shows where NVML does not.
	if g.Loading.LazyWouldHelp && (slices.ContainsFunc(g.GPUs, g.IsUsed) || g.Sum(heaps).Peak() >= trend.SmallestFinding) {
		g.result.Note("CUDA loads every kernel at the start, %s; --remedy %s may save host and GPU memory", g.Loading.Why, libraries.LazyLoadingID)
		g.result.Suggestions = append(g.result.Suggestions, lazyLoading)
	}
}
