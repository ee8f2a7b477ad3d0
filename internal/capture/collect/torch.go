package collect

import (
	"slices"
	"strings"

	"whymem/internal/capture/probeipc"
	"whymem/internal/record"
)

// torchState is what the collector knows of one process's use of CUDA from inside.
type torchState struct {
	looks      uint32
	isNumbered bool
	// latest is the last reading, and lowest the same with each device's least live bytes since one was written.
	latest, lowest, written record.TorchSample
	// times and floor are the live bytes on all devices, as written.
	times, floor []float64
	watch        tensorWatch
}

// readTorch asks for the next reading, and takes the last. Without a driver no process is ever asked.
func (c *Collector) readTorch(p *process) {
	if !p.HasStacks || !c.hasGPU() {
		return
	}
	p.table.RequestGPU()
	t := &p.torch
	if c.takeTorch(p) && (c.now-t.written.Time >= c.now/samplesPerRun || hasNews(t.written, t.latest)) {
		c.writeTorch(p, t.lowest)
	}
	c.watchTensors(p)
}

// takeTorch reports whether torch has answered since the last call.
func (c *Collector) takeTorch(p *process) bool {
	t := &p.torch
	if t.looks == p.table.Header.GPULooks {
		return false
	}
	t.looks = p.table.Header.GPULooks
	gpu := p.table.GPU()
	if gpu == nil {
		return false
	}
	if visible, order, isKnown := gpu.Variables(); isKnown && !t.isNumbered {
		t.isNumbered = true
		c.renumber(p, visible, order)
	}
	sample := record.TorchSample{Time: c.now, Process: p.ID, Pinned: max(gpu.Pinned, record.Unknown)}
	for ordinal, device := range gpu.Devices {
		// A pluggable allocator keeps no figures.
		if gpu.Counted>>ordinal&1 != 0 && device.Allocated >= 0 && device.Reserved >= 0 {
			sample.Devices = append(sample.Devices, record.TorchUsage{
				Ordinal: ordinal, Allocated: device.Allocated, Reserved: device.Reserved, PeakAllocated: max(device.PeakAllocated, device.Allocated),
				Fragments: max(device.Fragments, 0), Allocations: max(device.Allocations, 0), Failures: max(device.Failures, 0),
			})
		}
	}
	if len(sample.Devices) == 0 {
		return false
	}
	lowest := sample
	lowest.Devices = slices.Clone(sample.Devices)
	// Readings fall anywhere in a step, and it is the troughs that show a leak. At an error the peak matters instead.
	if t.lowest.Time > t.written.Time && !hasNews(t.lowest, sample) {
		for i, earlier := range t.lowest.Devices {
			lowest.Devices[i].Allocated = min(lowest.Devices[i].Allocated, earlier.Allocated)
		}
	}
	t.latest, t.lowest = sample, lowest
	return true
}

// hasNews reports a new device or a new error, which are written at once.
func hasNews(before, now record.TorchSample) bool {
	return !slices.EqualFunc(before.Devices, now.Devices, func(a, b record.TorchUsage) bool {
		return a.Ordinal == b.Ordinal && (a.Failures > 0) == (b.Failures > 0)
	})
}

func (c *Collector) writeTorch(p *process, sample record.TorchSample) {
	t := &p.torch
	var live int64
	for _, device := range sample.Devices {
		live += device.Allocated
	}
	t.written, t.times, t.floor = sample, append(t.times, sample.Time), append(t.floor, float64(live))
	c.addGPULine(record.GPULine{Torch: &sample})
}

// finishTorch writes what a process had to say at its exit.
func (c *Collector) finishTorch(p *process) {
	if !c.hasGPU() {
		return
	}
	if c.takeTorch(p); p.torch.latest.Time > p.torch.written.Time {
		c.writeTorch(p, p.torch.latest)
	}
	if watch := &p.torch.watch; watch.phase == awaitingCensus || watch.phase == settling {
		c.writeSurvivors(p, nil, nil)
	}
}

func (c *Collector) noteCUDAEvent(p *process, event probeipc.Event) {
	stack := c.stacks.of(p, event.Stack)
	c.stacks.write(stack)
	line := record.GPULine{Context: &record.Context{Time: c.now, Process: p.ID, Ordinal: int(event.ID), Stack: stack}}
	if event.Kind == probeipc.CUDAFailure {
		line = record.GPULine{Failure: &record.GPUFailure{Time: c.now, Process: p.ID, Message: strings.ToValidUTF8(event.Path(), ""), Stack: stack}}
	}
	c.addGPULine(line)
	c.readGPUSoon()
}
