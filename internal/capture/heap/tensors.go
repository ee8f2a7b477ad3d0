package heap

import (
	"encoding/binary"
	"maps"
	"slices"

	"whymem/internal/analysis/trend"
	"whymem/internal/capture/probeipc"
	"whymem/internal/record"
	"whymem/internal/sys/clock"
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
	idle watchPhase = iota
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

// WatchTensors moves a process's watch on, given its live bytes on all devices so far.
func (r *Reader) WatchTensors(p *Process, times, floor []float64) {
	w := &p.watch
	switch {
	case w.phase == idle && len(floor) > w.judged:
		w.judged = len(floor)
		rise := trend.Of(times, floor, 0, units.MiB)
		if rise.Ongoing && rise.Growth >= max(watchedGrowth, 2*w.growth) {
			length := min(max(watchShare*(r.Tree.Now-times[0]), shortestWatch), longestWatch)
			*w = tensorWatch{
				phase: recording, until: r.Tree.Now + length, length: length, growth: rise.Growth, judged: w.judged,
				firstSerial: p.Table.Header.Serial, storages: map[uint32]storage{},
			}
			p.Table.WatchStorages(clock.Seconds(length))
		}
	case w.phase == recording && r.Tree.Now >= w.until:
		p.Table.WatchStorages(0)
		w.phase, w.until = settling, r.Tree.Now+w.length/2
	case w.phase == settling:
		// A job that dies of its growth meanwhile has freed nothing by then, so what stands now is kept.
		r.readStorages(p)
		if r.Tree.Now >= w.until {
			w.phase, w.until = awaitingCensus, r.Tree.Now+censusPatience
		}
	case w.phase == awaitingCensus && (len(w.storages) == 0 || !p.HasCensus || r.MaxPause == 0 || r.Tree.Now >= w.until):
		r.writeSurvivors(p, nil, nil)
	}
}

// FinishTensors writes what the watch had found when its process ended.
func (r *Reader) FinishTensors(p *Process) {
	if p.watch.phase == awaitingCensus || p.watch.phase == settling {
		r.writeSurvivors(p, nil, nil)
	}
}

// wantsCensus is true while device tensors wait for their holders.
func (w *tensorWatch) wantsCensus() bool { return w.phase == awaitingCensus && len(w.storages) > 0 }

func (r *Reader) readStorages(p *Process) {
	w := &p.watch
	if len(w.storages) == 0 {
		r.ReadMaps(p)
	}
	alive := make(map[uint32]storage, len(w.storages))
	block := make([]byte, probeipc.LargestStorage)
	for i := range p.heap.slots {
		s, slot := &p.heap.slots[i], uint32(i)
		if s.Kind != probeipc.Malloc || s.Serial <= w.firstSerial || s.Size < probeipc.SmallestStorage || s.Size > probeipc.LargestStorage {
			continue
		}
		known := w.storages[slot]
		if known.serial != s.Serial && p.Handle.ReadMemory(block[:s.Size], s.Address) {
			known = parseStorage(block[:s.Size], p.Maps)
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
	const word, fields, cudaType, maxOrdinals = 8, 5, 1, 64
	for ; len(block) >= fields*word; block = block[word:] {
		field := func(i int) uint64 { return binary.LittleEndian.Uint64(block[i*word:]) }
		kind, ordinal, bytes := block[3*word], block[3*word+1], field(4)
		if field(0) == 0 || field(0) != field(2) || kind != cudaType || ordinal >= maxOrdinals || bytes > largestBlock {
			continue
		}
		if deleter := code.Find(field(1)); deleter != nil && deleter.Executable {
			return storage{ordinal: int(ordinal), bytes: int64(bytes)}
		}
	}
	return storage{}
}

// writeSurvivors ends a watch. Labels and paths are nil without a census.
func (r *Reader) writeSurvivors(p *Process, labels []probeipc.Label, paths *pathIndex) {
	w := &p.watch
	bySlot := map[uint32]probeipc.Label{}
	for _, label := range labels {
		bySlot[label.Slot] = label
	}
	survivors := record.Survivors{Time: r.Tree.Now, Process: p.ID}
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
			r.Stacks.Write(s.stack)
		}
		held := &survivors.Held[places[key]]
		held.Bytes, held.Count, held.Hops = held.Bytes+s.bytes, held.Count+1, max(held.Hops, int(label.Hops))
	}
	if paths != nil {
		survivors.Links = paths.links
	}
	w.phase, w.storages = idle, nil
	if len(survivors.Held) > 0 {
		r.Out.Add(record.Line{GPU: &record.GPULine{Survivors: &survivors}})
	}
}
