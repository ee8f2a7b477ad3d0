package diagnose

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"whymem/internal/analysis/ledger"
	"whymem/internal/record"
	"whymem/internal/units"
)

// gpuFailure is the CUDA out-of-memory error that ended the job, or one of its processes.
type gpuFailure struct {
	gpu *ledger.GPU
	// tenancy is the failing process's on that device, or nil. time is the last at which it was seen before the error.
	tenancy *ledger.Tenancy
	time    float64
	process int
	stack   record.StackID
	message string
	// These are from torch's message, and record.Unknown without one.
	request, free, allocated, slack float64
	// isStray is set if the process had no business on that device, and isGuess if no error was seen.
	isStray, isGuess bool
}

func (g *gpuAnalysis) ranOutOn(gpu *ledger.GPU) bool { return g.failure != nil && g.failure.gpu == gpu }

func (g *gpuAnalysis) isFailedLoad(t *ledger.Tenancy) bool {
	return g.failure != nil && g.failure.isStray && g.failure.tenancy == t
}

func (f *gpuFailure) sentence() string {
	if f.isGuess {
		return "the job failed with " + f.gpu.Label() + " full, most likely for lack of its memory"
	}
	return "CUDA ran out of memory on " + f.gpu.Label()
}

// shortfall is how much more room the request needed, or 0 if that is not known.
func (f *gpuFailure) shortfall() float64 { return max(f.request-max(f.free, 0), 0) }

const printedSize = `([\d.]+) (bytes|[KMG]iB)`

// torch has worded its message in two ways, before and since 2.1.
var (
	saysDevice    = regexp.MustCompile(`\bGPU (\d+)\b`)
	saysRequest   = regexp.MustCompile(`Tried to allocate ` + printedSize)
	saysFree      = regexp.MustCompile(printedSize + ` (?:is )?free`)
	saysAllocated = regexp.MustCompile(printedSize + ` (?:is allocated by PyTorch|already allocated)`)
	saysSlack     = regexp.MustCompile(printedSize + ` (?:is reserved by PyTorch but unallocated|cached)`)
	saysReserved  = regexp.MustCompile(printedSize + ` reserved in total`)

	printedUnits = map[string]float64{"bytes": 1, "KiB": units.KiB, "MiB": units.MiB, "GiB": units.GiB}
)

func sizeIn(message string, says *regexp.Regexp) float64 {
	if match := says.FindStringSubmatch(message); match != nil {
		if number, err := strconv.ParseFloat(match[1], 32); err == nil {
			return number * printedUnits[match[2]]
		}
	}
	return record.Unknown
}

func newFailure(line record.GPUFailure) *gpuFailure {
	f := &gpuFailure{
		time: line.Time, process: line.Process, stack: line.Stack, request: sizeIn(line.Message, saysRequest),
		free: sizeIn(line.Message, saysFree), allocated: sizeIn(line.Message, saysAllocated), slack: sizeIn(line.Message, saysSlack),
	}
	f.message, _, _ = strings.Cut(line.Message, ". ")
	if reserved := sizeIn(line.Message, saysReserved); reserved >= 0 && f.allocated >= 0 {
		f.slack = max(reserved-f.allocated, 0)
	}
	return f
}

// findFailure returns the first error, which the other ranks' follow from; or nil.
func (g *gpuAnalysis) findFailure() *gpuFailure {
	lines := g.GPU.Failures
	if len(lines) == 0 {
		return g.inferFailure()
	}
	// A launcher repeats its child's error without a stack.
	line := lines[max(slices.IndexFunc(lines, func(line record.GPUFailure) bool { return line.Stack != 0 }), 0)]
	f, own := newFailure(line), g.TenanciesOf(line.Process)
	if len(own) == 0 && line.Stack == 0 {
		own = g.Tenancies()
	}
	if len(own) > 0 {
		f.time = min(f.time, slices.MaxFunc(own, func(a, b *ledger.Tenancy) int { return cmp.Compare(a.To, b.To) }).To)
	}
	if match := saysDevice.FindStringSubmatch(line.Message); match != nil {
		ordinal, _ := strconv.Atoi(match[1])
		named := slices.DeleteFunc(slices.Clone(own), func(t *ledger.Tenancy) bool { return t.Ordinal != ordinal })
		if f.tenancy = tightest(named, f.time); f.tenancy == nil {
			f.gpu = g.GPUOf(line.Process, ordinal)
		}
	}
	if f.tenancy == nil && f.gpu == nil {
		g.placeFailure(f, tightest(own, f.time))
	}
	if f.tenancy != nil {
		f.gpu, f.time = f.tenancy.GPU, min(f.time, f.tenancy.To)
	}
	if f.gpu == nil {
		f.gpu = &ledger.GPU{Device: record.Device{Index: record.Unknown, Instance: record.Unknown, Total: record.Unknown}}
		g.GPUs = append(g.GPUs, f.gpu)
	}
	f.isStray = f.isStray || g.isMisplacedLoad(f)
	return f
}

// isMisplacedLoad reports whether a checkpoint overfilled the device that it was saved from, in a process that had
// chosen another.
func (g *gpuAnalysis) isMisplacedLoad(f *gpuFailure) bool {
	if g.callIn(f.stack) != loadCall || f.tenancy != nil && g.callIn(f.tenancy.Creation) != loadCall {
		return false
	}
	return slices.ContainsFunc(g.TenanciesOf(f.process), func(t *ledger.Tenancy) bool {
		return t.GPU != f.gpu && g.callIn(t.Creation) != loadCall
	})
}

// tightest returns the tenancy whose device had least room at a time, or nil.
func tightest(tenancies []*ledger.Tenancy, time float64) *ledger.Tenancy {
	if len(tenancies) == 0 {
		return nil
	}
	return slices.MinFunc(tenancies, func(a, b *ledger.Tenancy) int {
		return cmp.Or(cmp.Compare(a.GPU.Free(time), b.GPU.Free(time)), cmp.Compare(b.Peak(), a.Peak()))
	})
}

// placeFailure finds the device of an error that names none: one that had no room for a context, or the process's own.
func (g *gpuAnalysis) placeFailure(f *gpuFailure, own *ledger.Tenancy) {
	var visible []*ledger.GPU
	for ordinal := range g.NumberingOf(f.process).Devices {
		if gpu := g.GPUOf(f.process, ordinal); gpu != nil {
			visible = append(visible, gpu)
		}
	}
	if len(visible) == 0 {
		visible = g.GPUs
	}
	isCrowded := func(gpu *ledger.GPU) bool { return gpu.Free(f.time) >= 0 && gpu.Free(f.time) < eagerContext }
	closed := slices.IndexFunc(visible, func(gpu *ledger.GPU) bool {
		return isCrowded(gpu) && !slices.ContainsFunc(g.TenanciesOf(f.process), func(t *ledger.Tenancy) bool { return t.GPU == gpu })
	})
	call := g.callIn(f.stack)
	switch {
	case own == nil && closed >= 0:
		f.gpu, f.isStray = visible[closed], call.isIdle && len(visible) > 1
	case own == nil && len(visible) > 0:
		f.gpu = visible[0]
	case closed < 0 || f.request > 0:
		f.tenancy = own
	// An accident lands on cuda:0, unless a checkpoint or a query names another. A full device beyond that is most
	// likely someone else's affair.
	case closed == 0 && call != otherCall, !isCrowded(own.GPU) && (closed == 0 || call != otherCall):
		f.gpu, f.isStray = visible[closed], !g.placesTensorsIn(f.stack)
	default:
		f.tenancy = own
	}
}
