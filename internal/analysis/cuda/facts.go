// Package cuda works out what a job did on its GPUs: where each process works, and which error ended it.
package cuda

import (
	"slices"

	"whymem/internal/analysis/ending"
	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/libraries"
	"whymem/internal/analysis/report"
	"whymem/internal/record"
	"whymem/internal/units"
)

// A context takes 300 to 600 MiB with lazy loading, and up to 1 GiB or a little more without.
const (
	SmallestContext = 256 * units.MiB
	LazyContext     = 640 * units.MiB
	EagerContext    = units.GiB
	LargestContext  = 1536 * units.MiB
)

// Facts is what the rules for GPUs share.
type Facts struct {
	*ledger.Ledger
	Job report.Job
	// GPUs are the ledger's, and one without a name if the job failed on a device that nothing identifies.
	GPUs    []*ledger.GPU
	Failure *Failure // or nil
	Loading libraries.ModuleLoading
}

// FactsOf reads them from a ledger.
func FactsOf(l *ledger.Ledger, job report.Job) *Facts {
	g := &Facts{Ledger: l, Job: job, GPUs: slices.Clone(l.GPUs), Loading: libraries.ModuleLoadingOf(l.Recording)}
	g.Failure = g.findFailure()
	return g
}

// CallIn finds which CUDA call a stack made.
func (g *Facts) CallIn(id record.StackID) *libraries.Call {
	return libraries.CallIn(g.Frames.Stack(id))
}

// HasFailed reports whether the job ended as an error ends one.
func (g *Facts) HasFailed() bool { return ending.HasFailed(g.End, g.Job) }

// IsUsed reports whether the job used a device, may have, or failed to.
func (g *Facts) IsUsed(gpu *ledger.GPU) bool {
	return len(gpu.Usages) > 0 || g.RanOutOn(gpu) || g.MayUse(gpu)
}

// LoadsDriver reports whether any of the job's processes had CUDA's driver in it.
func (g *Facts) LoadsDriver() bool {
	return slices.ContainsFunc(g.Accounts, func(account *ledger.Account) bool { return account.CUDA == libraries.CUDADriver })
}

// UnattributedOn is what the processes that may be the job's held on a device.
func UnattributedOn(gpu *ledger.GPU) (track ledger.Track) {
	for _, reading := range gpu.Readings {
		var bytes float64
		for _, tenant := range reading.Processes {
			if tenant.Unattributed {
				bytes += float64(max(tenant.Bytes, 1))
			}
		}
		track.Add(reading.Time, bytes)
	}
	return track
}

// MayUse reports whether processes on a device that could not be attributed are likely to be the job's. They are not
// where the driver named the job's own, nor if they stood still through a job that never loaded the driver.
func (g *Facts) MayUse(gpu *ledger.GPU) bool {
	held := UnattributedOn(gpu).Bytes
	if held.Peak() == 0 || slices.ContainsFunc(g.GPUUsages(), func(t *ledger.GPUUsage) bool { return len(t.Driver.Times) > 0 }) {
		return false
	}
	if len(g.GPU.Torch) > 0 {
		return len(gpu.Usages) > 0
	}
	return g.LoadsDriver() || slices.Min(held) < held.Peak()
}

// OthersIn lists the processes of a reading that are not known to be the job's, largest first.
func OthersIn(reading ledger.Reading) []report.GPUTenant {
	others := []report.GPUTenant{}
	for _, tenant := range reading.Processes {
		if tenant.Process == 0 {
			others = append(others, report.GPUTenant{
				PID: tenant.PID, Program: tenant.Program, User: tenant.User, Bytes: report.Known[int64](tenant.Bytes), IsUnattributed: tenant.Unattributed,
			})
		}
	}
	slices.SortStableFunc(others, func(a, b report.GPUTenant) int { return report.LargerFirst(a.Bytes, b.Bytes) })
	return others
}
