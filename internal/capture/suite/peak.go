package suite

import (
	"slices"
	"sort"
	"time"

	"whymem/internal/analysis/trend"
	"whymem/internal/capture/heap"
	"whymem/internal/capture/probeipc"
	"whymem/internal/record"
	"whymem/internal/sys/procfs"
)

const (
	smallestPeak = trend.SmallestSite
	// A core fills about 8 GiB a second, so a shorter span cannot have used smallestPeak, and is not read.
	shortestWithPeak = time.Millisecond
	// A peak is written only if it is among this many of the highest so far, which is far more than a report shows.
	highestPeaks = 256
)

// start is that of a span. The table's epoch rises at each new peak, and so tells in which span the last one was.
type start struct {
	span
	epoch uint32
}

// peak is the highest since the process last waited, which it does after any test that is slow or touches new memory.
type peak struct {
	began  time.Time
	starts []start

	at    int // in starts
	bytes int64
	node  uint32
	// These are the kernel's counters at the last tick before the span, and the most that a tick within it has seen.
	faults      int64
	status      procfs.Status
	highestAnon int64
}

func (r *Runner) beginPeak() {
	p := r.process
	if r.hasChanged {
		r.table.ResetPeak()
	}
	r.peak = peak{began: r.now(), starts: r.peak.starts[:0], faults: p.Stat.Faults, status: p.Status}
}

// ReadPeak takes in the probe's peak, if the process is in a span. Call it before anything else resets that.
func (t *Tracker) ReadPeak(p *heap.Process) {
	if r := t.runners[p]; r != nil && len(r.open) > 0 {
		r.catchUp()
		r.readPeak()
		r.peak.highestAnon = max(r.peak.highestAnon, p.Status.Anon)
	}
}

// weightsOf adds up by stack the blocks that the probe counts toward its peak.
func weightsOf(blocks []probeipc.Block) (byNode map[uint32]int64, sum int64) {
	byNode = map[uint32]int64{}
	for i := range blocks {
		if b := &blocks[i]; b.Kind == probeipc.Malloc || b.Kind == probeipc.Mapped || b.Kind == probeipc.Arena {
			byNode[b.Stack] += int64(b.Weight)
			sum += int64(b.Weight)
		}
	}
	return byNode, sum
}

// readPeak compares what each stack had at the probe's peak with what it had at the span's start.
func (r *Runner) readPeak() {
	p, table := r.process, r.table
	epoch := table.Header.Epoch
	at := sort.Search(len(r.peak.starts), func(i int) bool { return r.peak.starts[i].epoch >= epoch }) - 1
	if at < 0 {
		return
	}
	moved := table.AbovePresent()
	atStart, _ := weightsOf(r.blocks)
	blocks, began := table.Blocks(nil), r.peak.starts[at]
	now, _ := weightsOf(blocks)
	ofEarlierTests, _ := weightsOf(slices.DeleteFunc(blocks, func(b probeipc.Block) bool { return b.Serial <= r.peak.starts[0].after || b.Serial > began.after }))
	for node, bytes := range ofEarlierTests {
		atStart[node] += bytes
	}
	for _, nodes := range []map[uint32]int64{atStart, now} {
		for node := range nodes {
			if _, known := moved[node]; !known && now[node] != atStart[node] {
				moved[node] = 0
			}
		}
	}
	var bound int64
	for node, excess := range moved {
		bound += max(now[node]+excess-atStart[node], 0)
	}
	if bound < max(smallestPeak, r.peak.bytes) {
		return
	}
	var sum, most int64
	var largest uint32
	for id := range moved {
		node, _ := table.Node(id)
		if node.Epoch != epoch {
			node.AtPeak = node.Live
		}
		if rise := node.AtPeak - atStart[id]; !r.tracker.heap.Stacks.InLibraryImport(p.Stack(id)) {
			sum += rise
			if rise > most {
				most, largest = rise, id
			}
		}
	}
	// If a new peak came meanwhile, these figures are of two moments. The next reading has that one.
	if table.Refresh() == nil && table.Header.Epoch == epoch && sum > r.peak.bytes {
		r.peak.at, r.peak.bytes, r.peak.node = at, sum, largest
	}
}

func (r *Runner) endPeak() {
	if r.now().Sub(r.peak.began) >= shortestWithPeak {
		r.readPeak()
	}
	if r.isHighPeak() {
		// The job's own peak needs this too, and is lost once the next span has reset it.
		r.tracker.sample()
		r.writePeak()
	}
}

func (r *Runner) isHighPeak() bool {
	highest := r.tracker.peaks
	return r.peak.bytes >= smallestPeak && (len(highest) < highestPeaks || r.peak.bytes > highest[0])
}

func (r *Runner) writePeak() {
	t, before, now := r.tracker, r.peak.status, r.process.Status
	place, _ := slices.BinarySearch(t.peaks, r.peak.bytes)
	t.peaks = slices.Insert(t.peaks, place, r.peak.bytes)
	t.peaks = t.peaks[max(len(t.peaks)-highestPeaks, 0):]

	_, level := weightsOf(r.blocks)
	roomBelow := func(highWater int64) int64 { return highWater - before.File - min(before.Anon, level) }
	rise := max(r.peak.highestAnon, now.Anon) - before.Anon
	if now.Peak > before.Peak {
		rise = max(rise, now.Peak-before.Resident())
	}
	peak := record.TestPeak{
		Span: r.named(r.peak.starts[r.peak.at].Span), Bytes: r.peak.bytes, Stack: r.process.Stack(r.peak.node),
		MaxResident: roomBelow(now.Peak), Risen: max(rise, (r.process.Stat.Faults-r.peak.faults)*procfs.PageSize), Free: max(before.Anon-level, 0),
	}
	// A test that was only logged moved none of the kernel's counters. If it reserved more than the last one used, it
	// has hidden that from the probe, and only the kernel's figure is left.
	if last := len(r.peak.starts) - 1; r.peak.at < last {
		peak.MaxResident, peak.Risen = roomBelow(before.Peak), 0
		if rise >= smallestPeak {
			r.write(record.SuiteLine{Peak: &record.TestPeak{Span: r.named(r.peak.starts[last].Span), Bytes: rise, MaxResident: rise, Risen: rise}})
		}
	}
	t.heap.Stacks.Write(peak.Stack)
	r.write(record.SuiteLine{Peak: &peak})
}
