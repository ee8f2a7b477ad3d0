package cuda

import (
	"cmp"
	"slices"

	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/libraries"
	"whymem/internal/record"
)

// exitSeconds is how long Python takes to write a traceback and to run the exit handlers.
const exitSeconds = 1

// Failure is the CUDA out-of-memory error that ended the job, or one of its processes.
type Failure struct {
	libraries.OutOfMemory
	GPU *ledger.GPU
	// Usage is the failing process's on that device, or nil. Time is the last at which it was seen before the error.
	Usage   *ledger.GPUUsage
	Time    float64
	Process int
	Stack   record.StackID
	// IsStray is set if the process had no work on that device, and IsGuess if no error was seen.
	IsStray, IsGuess bool
}

func newFailure(line record.GPUFailure) *Failure {
	return &Failure{OutOfMemory: libraries.ParseOutOfMemory(line.Message), Time: line.Time, Process: line.Process, Stack: line.Stack}
}

// Shortfall is how much more room the request needed, or 0 if that is not known.
func (f *Failure) Shortfall() float64 { return max(f.Request-max(f.Free, 0), 0) }

// RanOutOn reports whether the failure was on a device.
func (g *Facts) RanOutOn(gpu *ledger.GPU) bool { return g.Failure != nil && g.Failure.GPU == gpu }

// IsFailedLoad reports whether a usage is only that of a checkpoint which did not fit.
func (g *Facts) IsFailedLoad(t *ledger.GPUUsage) bool {
	return g.Failure != nil && g.Failure.IsStray && g.Failure.Usage == t
}

// findFailure returns the first error, which the other ranks' follow from; or nil.
func (g *Facts) findFailure() *Failure {
	lines := g.GPU.Failures
	if len(lines) == 0 {
		return g.inferFailure()
	}
	// A launcher repeats its child's error without a stack.
	line := lines[max(slices.IndexFunc(lines, func(line record.GPUFailure) bool { return line.Stack != 0 }), 0)]
	f, own := newFailure(line), g.GPUUsagesOf(line.Process)
	if len(own) == 0 && line.Stack == 0 {
		own = g.GPUUsages()
	}
	if len(own) > 0 {
		f.Time = min(f.Time, slices.MaxFunc(own, func(a, b *ledger.GPUUsage) int { return cmp.Compare(a.To, b.To) }).To)
	}
	if ordinal := f.Ordinal; ordinal != record.Unknown {
		named := slices.DeleteFunc(slices.Clone(own), func(t *ledger.GPUUsage) bool { return t.Ordinal != ordinal })
		f.Usage = tightest(named, f.Time)
		if f.Usage == nil {
			f.GPU = g.GPUOf(line.Process, ordinal)
		}
	}
	if f.Usage == nil && f.GPU == nil {
		g.placeFailure(f, tightest(own, f.Time))
	}
	if f.Usage != nil {
		f.GPU, f.Time = f.Usage.GPU, min(f.Time, f.Usage.To)
	}
	if f.GPU == nil {
		f.GPU = &ledger.GPU{Device: record.Device{Index: record.Unknown, Instance: record.Unknown, Total: record.Unknown}}
		g.GPUs = append(g.GPUs, f.GPU)
	}
	f.IsStray = f.IsStray || g.isMisplacedLoad(f)
	return f
}

// isMisplacedLoad reports whether a checkpoint overfilled the device that it was saved from, in a process that had
// chosen another.
func (g *Facts) isMisplacedLoad(f *Failure) bool {
	if g.CallIn(f.Stack) != libraries.LoadCall || f.Usage != nil && g.CallIn(f.Usage.Creation) != libraries.LoadCall {
		return false
	}
	return slices.ContainsFunc(g.GPUUsagesOf(f.Process), func(t *ledger.GPUUsage) bool {
		return t.GPU != f.GPU && g.CallIn(t.Creation) != libraries.LoadCall
	})
}

// tightest returns the usage whose device had least room at a time, or nil.
func tightest(gpuUsages []*ledger.GPUUsage, time float64) *ledger.GPUUsage {
	if len(gpuUsages) == 0 {
		return nil
	}
	return slices.MinFunc(gpuUsages, func(a, b *ledger.GPUUsage) int {
		return cmp.Or(cmp.Compare(a.GPU.Free(time), b.GPU.Free(time)), cmp.Compare(b.Peak(), a.Peak()))
	})
}

// placeFailure finds the device of an error that names none: one that had no room for a context, or the process's own.
func (g *Facts) placeFailure(f *Failure, own *ledger.GPUUsage) {
	var visible []*ledger.GPU
	for ordinal := range g.NumberingOf(f.Process).Devices {
		if gpu := g.GPUOf(f.Process, ordinal); gpu != nil {
			visible = append(visible, gpu)
		}
	}
	if len(visible) == 0 {
		visible = g.GPUs
	}
	// The error is read at exit, by when the job's other processes may have left.
	isCrowded := func(gpu *ledger.GPU) bool {
		free := min(gpu.Free(f.Time), gpu.Free(f.Time-exitSeconds))
		return free >= 0 && free < EagerContext
	}
	closed := slices.IndexFunc(visible, func(gpu *ledger.GPU) bool {
		return isCrowded(gpu) && !slices.ContainsFunc(g.GPUUsagesOf(f.Process), func(t *ledger.GPUUsage) bool { return t.GPU == gpu })
	})
	call := g.CallIn(f.Stack)
	switch {
	case own == nil && closed >= 0:
		f.GPU, f.IsStray = visible[closed], call.IsIdle && len(visible) > 1
	case own == nil && len(visible) > 0:
		f.GPU = visible[0]
	case closed < 0 || f.Request > 0:
		f.Usage = own
	// An accident lands on cuda:0, unless a checkpoint or a query names another. A full device beyond that is most
	// likely someone else's affair.
	case closed == 0 && call != libraries.OtherCall, !isCrowded(own.GPU) && (closed == 0 || call != libraries.OtherCall):
		f.GPU, f.IsStray = visible[closed], !libraries.PlacesTensors(g.Frames.Stack(f.Stack))
	default:
		f.Usage = own
	}
}
