package diagnose

import (
	"slices"
	"syscall"

	"whymem/internal/analysis/ledger"
	"whymem/internal/record"
	"whymem/internal/units"
)

const (
	// A device is full with less than this share of it free, or than the smallest context takes.
	fullShare, smallestContext = 0.02, 256 * units.MiB
	// A process that fails within this many seconds of a refused allocation most likely failed of it. Writing a
	// traceback and shutting down workers take a while.
	dyingSeconds = 10
)

// inferFailure looks for an error that was caught, or raised where the agent was not, in a job that then failed.
func (g *gpuAnalysis) inferFailure() *gpuFailure {
	if !g.hasFailed() {
		return nil
	}
	var found *gpuFailure
	for _, t := range g.Tenancies() {
		if t.To < g.End.Time-dyingSeconds-g.readingInterval() {
			continue
		}
		f := newFailure(record.GPUFailure{Time: t.To, Process: t.Process.ID})
		f.gpu, f.tenancy = t.GPU, t
		if refused := lastRefusal(t); refused >= 0 && refused >= t.To-dyingSeconds {
			f.time = refused
			return f
		}
		if last := len(t.Driver.Times) - 1; last > 0 && t.Driver.Bytes[last] < t.Driver.Bytes[last-1] {
			f.time = t.Driver.Times[last-1] // it had begun to free
		}
		// A device that is full of torch's cache has room, and one that was full for long is meant to be.
		room := t.GPU.Free(f.time) + max(t.At(f.time).Slack, 0)
		wasFull := t.GPU.Free(f.time) >= t.GPU.Free(max(f.time-dyingSeconds, t.From)) && f.time-t.From > dyingSeconds
		if found == nil && t.GPU.Free(f.time) >= 0 && room < max(fullShare*float64(t.GPU.Total), smallestContext) && !wasFull {
			found, f.isGuess = f, true
		}
	}
	return found
}

// hasFailed reports whether the job ended as an error ends one, and not by a signal from outside.
func (a *analysis) hasFailed() bool {
	const minusOne = 255 // the status of exit(-1), which is no signal's
	end := a.End
	if end == nil || a.death.ofMemory || a.report.Job.CutShort {
		return false
	}
	aborted := end.Signal == int(syscall.SIGABRT) || end.Code == shellSignalBase+int(syscall.SIGABRT)
	return aborted || end.Code > 0 && end.Code <= shellSignalBase || end.Code == minusOne
}

// readingInterval is the time between the last two readings of the driver.
func (g *gpuAnalysis) readingInterval() float64 {
	if samples := g.GPU.Samples; len(samples) > 1 {
		return samples[len(samples)-1].Time - samples[len(samples)-2].Time
	}
	return 0
}

// lastRefusal is the time of the last reading that counted a new out-of-memory error, or record.Unknown.
func lastRefusal(t *ledger.Tenancy) float64 {
	for i, usage := range slices.Backward(t.Torch) {
		if usage.Failures > 0 && (i == 0 || usage.Failures > t.Torch[i-1].Failures) {
			return t.Allocated.Times[i]
		}
	}
	return record.Unknown
}

// noteClosedDevice tells of a job that failed, with no error seen, while its cuda:0 had no room for a context. Any
// other error would look the same, so this is no finding.
func (g *gpuAnalysis) noteClosedDevice() {
	if !g.hasFailed() || len(g.Tenancies()) == 0 && !g.loadsDriver() {
		return
	}
	for _, gpu := range g.GPUs {
		if free := gpu.Free(g.End.Time); len(gpu.Tenancies) == 0 && slices.Contains(gpu.Ordinals, 0) && free >= 0 && free < lazyContext {
			g.note("the job failed while cuda:0 was full, where any CUDA call that names no device goes: %s", whoHeld(gpu, g.End.Time))
			return
		}
	}
}
