package ledger

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"whymem/internal/analysis/libraries"
	"whymem/internal/record"
)

type ordinalKey struct{ process, ordinal int }

type gpuBuilder struct {
	*builder
	devices map[int]*GPU
}

func (b *builder) buildGPUs() {
	b.gpuUsages = map[int][]*GPUUsage{}
	g := &gpuBuilder{builder: b, devices: map[int]*GPU{}}
	for _, id := range slices.Sorted(maps.Keys(b.GPU.Devices)) {
		g.device(id)
	}
	for _, sample := range b.GPU.Samples {
		for _, usage := range sample.Devices {
			g.addReading(Reading{sample.Time, usage})
		}
	}
	inside := g.readInside()
	for _, process := range slices.Sorted(maps.Keys(inside)) {
		g.matchDevices(inside[process])
	}
	for _, gpu := range b.GPUs {
		g.findOrdinals(gpu)
		for _, gpuUsage := range gpu.Usages {
			// The driver may have stopped answering before the process ended.
			if member := b.Members[gpuUsage.Process.ID]; member != nil && member.First+len(member.Own) < len(b.Times) {
				gpuUsage.until = min(gpuUsage.until, b.Times[member.First+len(member.Own)])
			}
			gpuUsage.until = max(gpuUsage.until, math.Nextafter(gpuUsage.To, math.Inf(1)))
		}
	}
	b.trackPinned()
}

func (g *gpuBuilder) device(id int) *GPU {
	if g.devices[id] == nil {
		device, known := g.GPU.Devices[id]
		if !known {
			device = record.Device{ID: id, Index: record.Unknown, Instance: record.Unknown, Total: record.Unknown}
		}
		g.devices[id] = &GPU{Device: device}
		g.GPUs = append(g.GPUs, g.devices[id])
	}
	return g.devices[id]
}

func (g *gpuBuilder) newGPUUsage(process int, time float64) *GPUUsage {
	gpuUsage := &GPUUsage{Process: g.Processes[process], Ordinal: record.Unknown, From: time, To: time, until: math.Inf(1)}
	gpuUsage.Process.ID = process
	return gpuUsage
}

func (g *gpuBuilder) usageOn(gpu *GPU, process int, time float64) *GPUUsage {
	for _, gpuUsage := range g.gpuUsages[process] {
		if gpuUsage.GPU == gpu {
			return gpuUsage
		}
	}
	gpuUsage := g.newGPUUsage(process, time)
	gpuUsage.GPU = gpu
	gpu.Usages = append(gpu.Usages, gpuUsage)
	g.gpuUsages[process] = append(g.gpuUsages[process], gpuUsage)
	return gpuUsage
}

func (g *gpuBuilder) addReading(reading Reading) {
	gpu := g.device(reading.ID)
	if len(gpu.Readings) > 0 {
		for _, tenant := range gpu.Readings[len(gpu.Readings)-1].Processes {
			if tenant.Process != 0 {
				g.usageOn(gpu, tenant.Process, reading.Time).until = reading.Time
			}
		}
	}
	gpu.Readings = append(gpu.Readings, reading)
	for _, tenant := range reading.Processes {
		if tenant.Process == 0 {
			continue
		}
		gpuUsage := g.usageOn(gpu, tenant.Process, reading.Time)
		gpuUsage.To, gpuUsage.until = reading.Time, math.Inf(1)
		// A context always takes memory, so 0 means unknown. Some drivers give it in a container.
		if tenant.Bytes > 0 {
			gpuUsage.Driver.Add(reading.Time, float64(tenant.Bytes))
		}
		switch {
		case tenant.Busy == nil || reading.Time == gpuUsage.From: // making the context is no work
		case *tenant.Busy:
			gpuUsage.Busy++
		default:
			gpuUsage.Idle++
		}
	}
}

// readInside gathers what was seen from inside each process, which knows its devices only by their ordinals.
func (g *gpuBuilder) readInside() map[int][]*GPUUsage {
	byProcess, byOrdinal := map[int][]*GPUUsage{}, map[ordinalKey]*GPUUsage{}
	seen := func(process, ordinal int, time float64) *GPUUsage {
		key := ordinalKey{process, max(ordinal, 0)}
		if byOrdinal[key] == nil {
			byOrdinal[key] = g.newGPUUsage(process, time)
			byOrdinal[key].Ordinal = key.ordinal
			byProcess[process] = append(byProcess[process], byOrdinal[key])
		}
		gpuUsage := byOrdinal[key]
		gpuUsage.From, gpuUsage.To = min(gpuUsage.From, time), max(gpuUsage.To, time)
		return gpuUsage
	}
	for _, sample := range g.GPU.Torch {
		for _, usage := range sample.Devices {
			gpuUsage := seen(sample.Process, usage.Ordinal, sample.Time)
			allocated := float64(max(usage.Allocated, 0))
			gpuUsage.Torch = append(gpuUsage.Torch, usage)
			gpuUsage.Allocated.Add(sample.Time, allocated)
			gpuUsage.Reserved.Add(sample.Time, max(float64(usage.Reserved), allocated))
			gpuUsage.Needed.Add(sample.Time, max(gpuUsage.Needed.At(sample.Time), float64(usage.PeakAllocated), allocated))
		}
	}
	for _, peak := range g.GPU.Peaks {
		if gpuUsage := byOrdinal[ordinalKey{peak.Process, peak.Ordinal}]; gpuUsage != nil {
			g.addPeak(gpuUsage, peak)
		}
	}
	for _, context := range g.GPU.Contexts {
		gpuUsage := seen(context.Process, context.Ordinal, context.Time)
		gpuUsage.Creation = cmp.Or(gpuUsage.Creation, context.Stack)
	}
	// A census's listing is written when that ends, which may be after later ones.
	for _, survivors := range slices.SortedStableFunc(slices.Values(g.GPU.Survivors), func(a, b record.Survivors) int { return cmp.Compare(a.Time, b.Time) }) {
		found := map[*GPUUsage][]Holding{}
		for _, held := range survivors.Held {
			if gpuUsage := byOrdinal[ordinalKey{survivors.Process, held.Ordinal}]; gpuUsage != nil && held.Bytes > 0 {
				// These hops end at the storage's structure. On the host they end at its data, which is one more.
				held.Hops++
				found[gpuUsage] = append(found[gpuUsage], g.holding(&record.Census{Links: survivors.Links}, held.Held))
			}
		}
		for gpuUsage, holdings := range found {
			if !slices.ContainsFunc(holdings, hasPath) && explains(gpuUsage.Survivors, holdings) {
				holdings = withEarlierHolders(gpuUsage.Survivors, holdings)
			}
			gpuUsage.Survivors = holdings
		}
	}
	return byProcess
}

// addPeak also raises the reading that follows the peak, since the job may have emptied the cache or reset the count.
func (g *gpuBuilder) addPeak(t *GPUUsage, peak record.DevicePeak) {
	t.AtPeak = &peak
	at := min(t.Reserved.Index(math.Nextafter(peak.Time, 0))+1, len(t.Torch)-1)
	t.Reserved.Bytes[at] = max(t.Reserved.Bytes[at], float64(peak.Reserved))
	for i := at; i < len(t.Torch); i++ {
		t.Needed.Bytes[i] = max(t.Needed.Bytes[i], float64(peak.Allocated))
	}
	for _, tensors := range peak.Tensors {
		if tensors.Since > 0 && !tensors.IsMadeInBackward && libraries.MakerOf(g.Frames.Stack(tensors.Stack)) == libraries.OptimizerState {
			t.FirstStep = min(cmp.Or(t.FirstStep, tensors.Since), tensors.Since)
		}
	}
}

// explains reports whether an earlier census found holders for the stacks that have most of some later survivors.
func explains(earlier, later []Holding) bool {
	var balance int64
	for _, holding := range later {
		if slices.ContainsFunc(earlier, func(h Holding) bool { return h.Stack == holding.Stack && hasPath(h) }) {
			balance += holding.Bytes
		} else {
			balance -= holding.Bytes
		}
	}
	return balance > 0
}

// withEarlierHolders gives each stack's later bytes to its holders in an earlier census. The sizes of that census will
// not do: an early one sees more of the optimizer's state than of the leak.
func withEarlierHolders(earlier, later []Holding) (held []Holding) {
	for _, holding := range later {
		holders := slices.DeleteFunc(slices.Clone(earlier), func(h Holding) bool { return h.Stack != holding.Stack })
		var sum float64
		for _, holder := range holders {
			sum += float64(holder.Bytes)
		}
		if sum == 0 {
			held = append(held, holding)
			continue
		}
		for _, holder := range holders {
			holder.Bytes = int64(float64(holding.Bytes) * float64(holder.Bytes) / sum)
			held = append(held, holder)
		}
	}
	return held
}

func hasPath(holding Holding) bool { return len(holding.Path) > 0 }

// matchDevices finds the device behind each of one process's ordinals.
func (g *gpuBuilder) matchDevices(inside []*GPUUsage) {
	process := inside[0].Process.ID
	numbering, listed := g.NumberingOf(process), slices.Clone(g.gpuUsages[process])
	gpus, fits := make([]*GPU, len(inside)), true
	for i, seen := range inside {
		if seen.Ordinal < len(numbering.Devices) {
			gpus[i] = g.devices[numbering.Devices[seen.Ordinal]]
		}
		holdsIt := func(t *GPUUsage) bool { return t.GPU == gpus[i] && t.Peak() >= seen.Reserved.Bytes.Peak()/2 }
		fits = fits && gpus[i] != nil && (!numbering.IsGuess || slices.ContainsFunc(listed, holdsIt))
	}
	// Where the numbering is missing, or is a guess that the driver contradicts, the sizes tell which is which.
	if !fits && len(listed) == len(inside) {
		bySize := func(a, b *GPUUsage) int { return cmp.Compare(a.Peak(), b.Peak()) }
		slices.SortStableFunc(inside, bySize)
		slices.SortStableFunc(listed, bySize)
		for i := range inside {
			gpus[i] = listed[i].GPU
		}
	}
	for i, seen := range inside {
		gpu := gpus[i]
		if gpu == nil && len(g.GPU.Devices) == 1 && len(inside) == 1 {
			gpu = g.GPUs[0]
		} else if gpu == nil {
			gpu = g.device(-1 - seen.Ordinal) // known by its ordinal alone
		}
		gpuUsage := g.usageOn(gpu, process, seen.From)
		seen.GPU, seen.Driver, seen.Busy, seen.Idle = gpu, gpuUsage.Driver, gpuUsage.Busy, gpuUsage.Idle
		seen.From, seen.To, seen.until = min(seen.From, gpuUsage.From), max(seen.To, gpuUsage.To), gpuUsage.until
		*gpuUsage = *seen
	}
}

// findOrdinals finds a device's ordinals in the processes that use it, or else in any that can see it.
func (g *gpuBuilder) findOrdinals(gpu *GPU) {
	note := func(ordinal int, numbering record.Numbering) {
		if ordinal != record.Unknown && !slices.Contains(gpu.Ordinals, ordinal) {
			gpu.Ordinals, gpu.IsGuess = append(gpu.Ordinals, ordinal), gpu.IsGuess || numbering.IsGuess
		}
	}
	for _, gpuUsage := range gpu.Usages {
		numbering := g.NumberingOf(gpuUsage.Process.ID)
		if gpuUsage.Ordinal == record.Unknown {
			gpuUsage.Ordinal = slices.Index(numbering.Devices, gpu.ID)
		}
		note(gpuUsage.Ordinal, numbering)
	}
	if len(gpu.Usages) == 0 {
		for _, process := range slices.Sorted(maps.Keys(g.GPU.Numberings)) {
			note(slices.Index(g.GPU.Numberings[process].Devices, gpu.ID), g.GPU.Numberings[process])
		}
	}
	slices.Sort(gpu.Ordinals)
}
