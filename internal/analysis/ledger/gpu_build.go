package ledger

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"whymem/internal/record"
)

type ordinalKey struct{ process, ordinal int }

type gpuBuilder struct {
	*builder
	devices map[int]*GPU
}

func (b *builder) buildGPUs() {
	b.tenancies = map[int][]*Tenancy{}
	g := &gpuBuilder{builder: b, devices: map[int]*GPU{}}
	for _, id := range slices.Sorted(maps.Keys(b.GPU.Devices)) {
		g.device(id)
	}
	for _, sample := range b.GPU.Samples {
		for _, usage := range sample.Devices {
			g.postReading(Reading{sample.Time, usage})
		}
	}
	inside := g.readInside()
	for _, process := range slices.Sorted(maps.Keys(inside)) {
		g.place(inside[process])
	}
	for _, gpu := range b.GPUs {
		g.name(gpu)
		for _, tenancy := range gpu.Tenancies {
			// The driver may have stopped answering before the process ended.
			if member := b.Members[tenancy.Process.ID]; member != nil && member.First+len(member.Own) < len(b.Times) {
				tenancy.until = min(tenancy.until, b.Times[member.First+len(member.Own)])
			}
			tenancy.until = max(tenancy.until, math.Nextafter(tenancy.To, math.Inf(1)))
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

func (g *gpuBuilder) newTenancy(process int, time float64) *Tenancy {
	tenancy := &Tenancy{Process: g.Processes[process], Ordinal: record.Unknown, From: time, To: time, until: math.Inf(1)}
	tenancy.Process.ID = process
	return tenancy
}

func (g *gpuBuilder) tenancyOn(gpu *GPU, process int, time float64) *Tenancy {
	for _, tenancy := range g.tenancies[process] {
		if tenancy.GPU == gpu {
			return tenancy
		}
	}
	tenancy := g.newTenancy(process, time)
	tenancy.GPU, gpu.Tenancies, g.tenancies[process] = gpu, append(gpu.Tenancies, tenancy), append(g.tenancies[process], tenancy)
	return tenancy
}

func (g *gpuBuilder) postReading(reading Reading) {
	gpu := g.device(reading.ID)
	if len(gpu.Readings) > 0 {
		for _, tenant := range gpu.Readings[len(gpu.Readings)-1].Tenants {
			if tenant.Process != 0 {
				g.tenancyOn(gpu, tenant.Process, reading.Time).until = reading.Time
			}
		}
	}
	gpu.Readings = append(gpu.Readings, reading)
	for _, tenant := range reading.Tenants {
		if tenant.Process == 0 {
			continue
		}
		tenancy := g.tenancyOn(gpu, tenant.Process, reading.Time)
		tenancy.To, tenancy.until = reading.Time, math.Inf(1)
		// No context is free, and some drivers give 0 in a container.
		if tenant.Bytes > 0 {
			tenancy.Driver.Add(reading.Time, float64(tenant.Bytes))
		}
		switch {
		case tenant.Busy == nil || reading.Time == tenancy.From: // making the context is no work
		case *tenant.Busy:
			tenancy.Busy++
		default:
			tenancy.Idle++
		}
	}
}

// readInside gathers what was seen from inside each process, which knows its devices only by their ordinals.
func (g *gpuBuilder) readInside() map[int][]*Tenancy {
	byProcess, byOrdinal := map[int][]*Tenancy{}, map[ordinalKey]*Tenancy{}
	seen := func(process, ordinal int, time float64) *Tenancy {
		key := ordinalKey{process, max(ordinal, 0)}
		if byOrdinal[key] == nil {
			byOrdinal[key] = g.newTenancy(process, time)
			byOrdinal[key].Ordinal, byProcess[process] = key.ordinal, append(byProcess[process], byOrdinal[key])
		}
		tenancy := byOrdinal[key]
		tenancy.From, tenancy.To = min(tenancy.From, time), max(tenancy.To, time)
		return tenancy
	}
	for _, sample := range g.GPU.Torch {
		for _, usage := range sample.Devices {
			tenancy := seen(sample.Process, usage.Ordinal, sample.Time)
			allocated := float64(max(usage.Allocated, 0))
			tenancy.Torch = append(tenancy.Torch, usage)
			tenancy.Allocated.Add(sample.Time, allocated)
			tenancy.Reserved.Add(sample.Time, max(float64(usage.Reserved), allocated))
			tenancy.Needed.Add(sample.Time, max(tenancy.Needed.At(sample.Time), float64(usage.PeakAllocated), allocated))
		}
	}
	for _, context := range g.GPU.Contexts {
		tenancy := seen(context.Process, context.Ordinal, context.Time)
		tenancy.Creation = cmp.Or(tenancy.Creation, context.Stack)
	}
	for _, survivors := range g.GPU.Survivors {
		found := map[*Tenancy][]Holding{}
		for _, held := range survivors.Held {
			if tenancy := byOrdinal[ordinalKey{survivors.Process, held.Ordinal}]; tenancy != nil && held.Bytes > 0 {
				// They are counted to the storage's structure, and the host's to the data that it points to.
				held.Hops++
				found[tenancy] = append(found[tenancy], g.holding(&record.Census{Links: survivors.Links}, held.Held))
			}
		}
		for tenancy, holdings := range found {
			// A later look that had no census does not replace one that had.
			if slices.ContainsFunc(holdings, hasPath) || !slices.ContainsFunc(tenancy.Survivors, hasPath) {
				tenancy.Survivors = holdings
			}
		}
	}
	return byProcess
}

func hasPath(holding Holding) bool { return len(holding.Path) > 0 }

// place puts what one process saw of its ordinals on the devices.
func (g *gpuBuilder) place(inside []*Tenancy) {
	process := inside[0].Process.ID
	numbering, listed := g.NumberingOf(process), slices.Clone(g.tenancies[process])
	gpus, fits := make([]*GPU, len(inside)), true
	for i, seen := range inside {
		if seen.Ordinal < len(numbering.Devices) {
			gpus[i] = g.devices[numbering.Devices[seen.Ordinal]]
		}
		holdsIt := func(t *Tenancy) bool { return t.GPU == gpus[i] && t.Peak() >= seen.Reserved.Bytes.Peak()/2 }
		fits = fits && gpus[i] != nil && (!numbering.IsGuess || slices.ContainsFunc(listed, holdsIt))
	}
	// Where the numbering is missing, or is a guess that the driver contradicts, the sizes tell which is which.
	if !fits && len(listed) == len(inside) {
		bySize := func(a, b *Tenancy) int { return cmp.Compare(a.Peak(), b.Peak()) }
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
		tenancy := g.tenancyOn(gpu, process, seen.From)
		seen.GPU, seen.Driver, seen.Busy, seen.Idle = gpu, tenancy.Driver, tenancy.Busy, tenancy.Idle
		seen.From, seen.To, seen.until = min(seen.From, tenancy.From), max(seen.To, tenancy.To), tenancy.until
		*tenancy = *seen
	}
}

// name finds a device's ordinals in the processes that use it, or else in any that can see it.
func (g *gpuBuilder) name(gpu *GPU) {
	note := func(ordinal int, numbering record.Numbering) {
		if ordinal != record.Unknown && !slices.Contains(gpu.Ordinals, ordinal) {
			gpu.Ordinals, gpu.IsGuess = append(gpu.Ordinals, ordinal), gpu.IsGuess || numbering.IsGuess
		}
	}
	for _, tenancy := range gpu.Tenancies {
		numbering := g.NumberingOf(tenancy.Process.ID)
		if tenancy.Ordinal == record.Unknown {
			tenancy.Ordinal = slices.Index(numbering.Devices, gpu.ID)
		}
		note(tenancy.Ordinal, numbering)
	}
	if len(gpu.Tenancies) == 0 {
		for _, process := range slices.Sorted(maps.Keys(g.GPU.Numberings)) {
			note(slices.Index(g.GPU.Numberings[process].Devices, gpu.ID), g.GPU.Numberings[process])
		}
	}
	slices.Sort(gpu.Ordinals)
}
