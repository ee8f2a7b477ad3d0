package gpu

import (
	"regexp"
	"slices"
	"strings"

	"whymem/internal/capture/probeipc"
	"whymem/internal/capture/proctree"
	"whymem/internal/record"
)

// torchState is what we know of one process's use of CUDA from inside.
type torchState struct {
	readings   uint32
	isNumbered bool
	// latest is the last reading, and lowest the same with each device's least live bytes since one was written.
	latest, lowest, written record.TorchSample
	// times and floor are the live bytes on all devices, as written.
	times, floor []float64
}

// ReadTorch asks for the next reading, and takes the last. It returns the live bytes on all devices at each sample
// that was written. Call it only if HasDevices, so that without a driver no process is ever asked.
func (g *Tracker) ReadTorch(p *proctree.Process) (times, floor []float64) {
	p.Table.RequestGPU()
	t := &g.userOf(p).torch
	if g.takeTorch(p) && (g.Tree.Now-t.written.Time >= g.Tree.Now/record.SamplesPerRun || hasNewDeviceOrError(t.written, t.latest)) {
		g.writeTorch(p, t.lowest)
	}
	return t.times, t.floor
}

// FinishTorch writes the last reading of a process that has ended.
func (g *Tracker) FinishTorch(p *proctree.Process) {
	g.takeTorch(p)
	if t := &g.userOf(p).torch; t.latest.Time > t.written.Time {
		g.writeTorch(p, t.latest)
	}
}

// takeTorch reports whether torch has answered since the last call.
func (g *Tracker) takeTorch(p *proctree.Process) bool {
	t := &g.userOf(p).torch
	if t.readings == p.Table.Header.GPULooks {
		return false
	}
	t.readings = p.Table.Header.GPULooks
	gpu := p.Table.GPU()
	if gpu == nil {
		return false
	}
	if visible, order, isKnown := gpu.Variables(); isKnown && !t.isNumbered {
		t.isNumbered = true
		g.renumber(p, visible, order)
	}
	sample := record.TorchSample{Time: g.Tree.Now, Process: p.ID, Pinned: max(gpu.Pinned, record.Unknown)}
	var troughs []int64
	for ordinal, device := range gpu.Devices {
		// A pluggable allocator keeps no figures.
		if gpu.Counted>>ordinal&1 != 0 && device.Allocated >= 0 && device.Reserved >= 0 {
			sample.Devices = append(sample.Devices, record.TorchUsage{
				Ordinal: ordinal, Allocated: device.Allocated, Reserved: device.Reserved, PeakAllocated: max(device.PeakAllocated, device.Allocated),
				Fragments: max(device.Fragments, 0), Allocations: max(device.Allocations, 0), Failures: max(device.Failures, 0),
			})
			troughs = append(troughs, max(device.LowestAllocated, 0))
		}
	}
	if len(sample.Devices) == 0 {
		return false
	}
	lowest := sample
	lowest.Devices = slices.Clone(sample.Devices)
	// Readings fall anywhere in a step, and it is the troughs that show a leak. At an error the peak matters instead.
	for i := 0; i < len(troughs) && !hasNewDeviceOrError(t.latest, sample); i++ {
		lowest.Devices[i].Allocated = min(lowest.Devices[i].Allocated, troughs[i])
	}
	if t.lowest.Time > t.written.Time && !hasNewDeviceOrError(t.lowest, sample) {
		for i, earlier := range t.lowest.Devices {
			lowest.Devices[i].Allocated = min(lowest.Devices[i].Allocated, earlier.Allocated)
		}
	}
	t.latest, t.lowest = sample, lowest
	return true
}

// hasNewDeviceOrError reports a new device or a new error, which are written at once.
func hasNewDeviceOrError(before, now record.TorchSample) bool {
	return !slices.EqualFunc(before.Devices, now.Devices, func(a, b record.TorchUsage) bool {
		return a.Ordinal == b.Ordinal && (a.Failures > 0) == (b.Failures > 0)
	})
}

func (g *Tracker) writeTorch(p *proctree.Process, sample record.TorchSample) {
	t := &g.userOf(p).torch
	var live int64
	for _, device := range sample.Devices {
		live += device.Allocated
	}
	t.written, t.times, t.floor = sample, append(t.times, sample.Time), append(t.floor, float64(live))
	g.addLine(record.GPULine{Torch: &sample})
}

// asyncFigure matches the lines in which the error of cudaMallocAsync goes on. Any other later line may be the job's.
var asyncFigure = regexp.MustCompile(`(?m)^(Currently allocated|Requested|Free \(according to CUDA\)) *: [\d.]+ \w+$`)

// NoteCUDAEvent records a new context or a failed allocation. The stack must have been written.
func (g *Tracker) NoteCUDAEvent(p *proctree.Process, event probeipc.Event, stack record.StackID) {
	line := record.GPULine{Context: &record.Context{Time: g.Tree.Now, Process: p.ID, Ordinal: int(event.ID), Stack: stack}}
	if event.Kind == probeipc.CUDAFailure {
		first, rest, _ := strings.Cut(strings.ToValidUTF8(p.Table.FailureMessage(), ""), "\n")
		message := strings.Join(append([]string{first}, asyncFigure.FindAllString(rest, -1)...), "; ")
		line = record.GPULine{Failure: &record.GPUFailure{Time: g.Tree.Now, Process: p.ID, Message: message, Stack: stack}}
	}
	g.addLine(line)
	g.readSoon()
}
