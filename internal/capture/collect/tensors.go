package collect

import (
	"encoding/binary"
	"maps"
	"slices"

	"whymem/internal/analysis/trend"
	"whymem/internal/capture/probeipc"
	"whymem/internal/record"
	"whymem/internal/sys/procfs"
	"whymem/internal/units"
)

// A tensor on a GPU has a small structure on the host, c10::StorageImpl, which the same line allocates and the same
// holder keeps. While live tensors grow, the probe records every block of that size for a while. Those that outlive
// the step are the leak, and each says how many bytes it has on which device.

const (
	// A watch begins when the floor has risen by half of what can be a finding, and again whenever that has doubled.
	watchedGrowth = trend.SmallestFinding / 2
	// It slows each tensor operation by a few microseconds, so it lasts for this share of the time so far, in seconds
	// between these two. Half as long again lets the tensors of the last step go.
	watchShare                  = 0.25
	shortestWatch, longestWatch = 1.0, 30.0
	// A census that has not come within this many seconds is not waited for.
	censusPatience = 10.0
)

type watchPhase int

const (
	resting watchPhase = iota
	recording
	settling
	awaitingCensus
)

// storage is a tensor's memory on a device; a block that is none has no bytes.
type storage struct {
	serial  uint32
	stack   record.StackID
	ordinal int
	bytes   int64
}

type tensorWatch struct {
	phase         watchPhase
	until, length float64
	growth        float64 // of the floor, at the last watch
	judged        int     // samples
	firstSerial   uint32
	storages      map[uint32]storage // by slot
}

func (c *Collector) watchTensors(p *process) {
	t, w := &p.torch, &p.torch.watch
	switch {
	case w.phase == resting && len(t.floor) > w.judged:
		w.judged = len(t.floor)
		rise := trend.Of(t.times, t.floor, 0, units.MiB)
		if rise.Ongoing && rise.Growth >= max(watchedGrowth, 2*w.growth) {
			length := min(max(watchShare*(c.now-t.times[0]), shortestWatch), longestWatch)
			*w = tensorWatch{
				phase: recording, until: c.now + length, length: length, growth: rise.Growth, judged: w.judged,
				firstSerial: p.table.Header.Serial, storages: map[uint32]storage{},
			}
			p.table.WatchStorages(seconds(length))
		}
	case w.phase == recording && c.now >= w.until:
		p.table.WatchStorages(0)
		w.phase, w.until = settling, c.now+w.length/2
	case w.phase == settling:
		// A job that dies of its growth meanwhile has freed nothing by then, so what stands now is kept.
		if c.readStorages(p); c.now >= w.until {
			w.phase, w.until = awaitingCensus, c.now+censusPatience
		}
	case w.phase == awaitingCensus && (len(w.storages) == 0 || !p.HasCensus || c.MaxPause == 0 || c.now >= w.until):
		c.writeSurvivors(p, nil, nil)
	}
}

// wantsCensus is true while device tensors wait for their holders.
func (w *tensorWatch) wantsCensus() bool { return w.phase == awaitingCensus && len(w.storages) > 0 }

func (c *Collector) readStorages(p *process) {
	w := &p.torch.watch
	if len(w.storages) == 0 {
		c.readMaps(p)
	}
	alive := make(map[uint32]storage, len(w.storages))
	block := make([]byte, probeipc.LargestStorage)
	for i := range p.heap.slots {
		s, slot := &p.heap.slots[i], uint32(i)
		if s.Kind != probeipc.Malloc || s.Serial <= w.firstSerial || s.Size < probeipc.SmallestStorage || s.Size > probeipc.LargestStorage {
			continue
		}
		known := w.storages[slot]
		if known.serial != s.Serial && p.handle.ReadMemory(block[:s.Size], s.Address) {
			known = parseStorage(block[:s.Size], p.maps)
			known.serial, known.stack = s.Serial, s.source.Stack
		}
		if known.bytes > 0 && known.serial == s.Serial {
			alive[slot] = known
		}
	}
	w.storages = alive
}

// parseStorage looks for a c10::DataPtr of the CUDA allocator and the size behind it: the data, a deleter, the data
// again as its context, the device's type and index, and the bytes. What stands before them differs by version.
func parseStorage(block []byte, code procfs.Maps) storage {
	const word, fields, cudaType, mostOrdinals = 8, 5, 1, 64
	for ; len(block) >= fields*word; block = block[word:] {
		field := func(i int) uint64 { return binary.LittleEndian.Uint64(block[i*word:]) }
		kind, ordinal, bytes := block[3*word], block[3*word+1], field(4)
		if field(0) == 0 || field(0) != field(2) || kind != cudaType || ordinal >= mostOrdinals || bytes > largestBlock {
			continue
		}
		if deleter := code.Find(field(1)); deleter != nil && deleter.Executable {
			return storage{ordinal: int(ordinal), bytes: int64(bytes)}
		}
	}
	return storage{}
}

// writeSurvivors ends a watch. Labels and paths are nil without a census.
func (c *Collector) writeSurvivors(p *process, labels []probeipc.Label, paths *pathBook) {
	w := &p.torch.watch
	bySlot := map[uint32]probeipc.Label{}
	for _, label := range labels {
		bySlot[label.Slot] = label
	}
	survivors := record.Survivors{Time: c.now, Process: p.ID}
	places := map[record.DeviceHeld]int{}
	for _, slot := range slices.Sorted(maps.Keys(w.storages)) {
		s, label := w.storages[slot], bySlot[slot]
		key := record.DeviceHeld{Held: record.Held{Source: record.Source{Stack: s.stack}}, Ordinal: s.ordinal}
		if paths != nil {
			if label.Serial != s.serial {
				continue // freed before the census
			}
			key.Reach, key.Link = reachOf(label), paths.number(label.Link)
		}
		if _, found := places[key]; !found {
			places[key], survivors.Held = len(survivors.Held), append(survivors.Held, key)
			c.stacks.write(s.stack)
		}
		held := &survivors.Held[places[key]]
		held.Bytes, held.Count, held.Hops = held.Bytes+s.bytes, held.Count+1, max(held.Hops, int(label.Hops))
	}
	if paths != nil {
		survivors.Links = paths.links
	}
	if w.phase, w.storages = resting, nil; len(survivors.Held) > 0 {
		c.addGPULine(record.GPULine{Survivors: &survivors})
	}
}
