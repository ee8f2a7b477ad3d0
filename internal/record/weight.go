package record

// A weight is roughly the memory that something takes, with what the ledger makes of it.
const (
	smallWeight   = 64  // an amount, a file's usage, a process on a GPU
	mediumWeight  = 160 // a usage, a link, most kinds of line
	largeWeight   = 320 // a frame or a file in its map, a holding with its path
	processWeight = 640
)

func sumOf[T any](list []T, weigh func(T) int64) (sum int64) {
	for _, item := range list {
		sum += weigh(item)
	}
	return sum
}

func sumOfValues[T any](all map[int]T, weigh func(T) int64) (sum int64) {
	for _, item := range all {
		sum += weigh(item)
	}
	return sum
}

func textWeight(texts ...string) (weight int64) {
	const header = 16
	for _, text := range texts {
		weight += int64(header + len(text))
	}
	return weight
}

func (p Process) weight() int64 {
	return processWeight + textWeight(p.Command...) + textWeight(p.Python, p.Allocator)
}

func (s Sample) weight() int64 {
	return int64(mediumWeight+smallWeight*len(s.Files)) +
		sumOf(s.Processes, func(u Usage) int64 { return mediumWeight + sumOf(u.Heap, Amount.weight) })
}

func (a Amount) weight() int64 { return 48 + int64(len(a.Kind)) }

func (b Blame) weight() int64 {
	return mediumWeight + int64(len(b.Topic)) + sumOf(b.Sites, Amount.weight) + int64(smallWeight*len(b.Pins))
}

func (l Link) weight() int64 {
	return smallWeight + textWeight(string(l.Kind), l.Edge, l.Type, l.Module, l.Label, l.ClosingEdge)
}

func (h Held) weight() int64 { return largeWeight + int64(len(h.Kind)+len(h.Reach)) }

func (c Census) weight() int64 {
	return processWeight + int64(len(c.Status)) + sumOf(c.Links, Link.weight) + sumOf(c.Held, Held.weight) +
		sumOf(c.Variables, func(v Variable) int64 { return smallWeight + textWeight(v.Name, v.File, v.Module, v.Function) }) +
		sumOf(c.Shares, Share.weight) + sumOf(c.DeviceShares, DeviceShare.weight)
}

func (s Share) weight() int64 { return int64(smallWeight * (1 + len(s.Ways))) }

func (p DevicePeak) weight() int64 { return int64(processWeight + smallWeight*len(p.Tensors)) }

func (c Cell) weight() int64 {
	return largeWeight + int64(len(c.Title)) + sumOf(c.Results, func(r Result) int64 { return smallWeight + int64(len(r.Name)) })
}

func (a Action) weight() int64 {
	weight := largeWeight + int64(len(a.Did))
	if a.Limit != nil {
		weight += textWeight(string(a.Limit.Kind), string(a.Limit.Counts))
	}
	return weight
}

func (d Device) weight() int64 { return 4*processWeight + textWeight(d.UUID, d.Name, d.Trouble) }

func (n Numbering) weight() int64 { return int64(smallWeight + 8*len(n.Devices)) }

func (s GPUSample) weight() int64 {
	return smallWeight + sumOf(s.Devices, func(d DeviceUsage) int64 {
		return smallWeight + sumOf(d.Processes, func(t GPUProcessUsage) int64 { return smallWeight + textWeight(t.Program, t.User) })
	})
}

func (s TorchSample) weight() int64 { return int64(smallWeight + mediumWeight*len(s.Devices)) }

func (Context) weight() int64 { return processWeight }

func (f GPUFailure) weight() int64 { return processWeight + int64(len(f.Message)) }

func (s Survivors) weight() int64 {
	return processWeight + sumOf(s.Links, Link.weight) + sumOf(s.Held, DeviceHeld.weight)
}

type weighed interface{ weight() int64 }

func weightOf[T weighed](item *T) int64 {
	if item == nil {
		return 0
	}
	return (*item).weight()
}

// weight is that of a line which downsampling can take back.
func (l Line) weight() int64 {
	weight := weightOf(l.Process) + weightOf(l.Sample) + weightOf(l.Blame) + weightOf(l.Census) + weightOf(l.Cell) + weightOf(l.Action)
	if g := l.GPU; g != nil {
		weight += weightOf(g.Device) + weightOf(g.Numbering) + weightOf(g.Sample) + weightOf(g.Torch) + weightOf(g.Context) +
			weightOf(g.Failure) + weightOf(g.Survivors) + weightOf(g.Peak)
	}
	return weight
}

// nameWeight is that of a line which stays.
func (l Line) nameWeight() (weight int64) {
	if f := l.Frame; f != nil {
		weight += largeWeight + textWeight(f.File, f.Function, f.Source, f.Library, f.Phase)
	}
	weight += weightOf(l.Suite)
	if l.Unwound != nil {
		weight += smallWeight
	}
	if w := l.Watch; w != nil {
		weight += largeWeight + textWeight(w.Type) + sumOf(w.Objects, func(o WatchedObject) int64 {
			return largeWeight + sumOf(o.Rises, func(r Rise) int64 { return smallWeight + textWeight(r.Function) })
		})
	}
	if f := l.File; f != nil {
		weight += largeWeight + textWeight(string(f.Kind), f.Path, f.Pattern) + int64(8*len(f.Mappers))
	}
	if p := l.Package; p != nil {
		weight += largeWeight + textWeight(p.Name, p.Version) + 2*textWeight(p.Folders...)
	}
	return weight
}
