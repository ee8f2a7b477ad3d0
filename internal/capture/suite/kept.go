package suite

import (
	"cmp"
	"math"
	"slices"

	"whymem/internal/capture/heap"

	"whymem/internal/capture/probeipc"
	"whymem/internal/record"
	"whymem/internal/sys/procfs"
	"whymem/internal/units"
)

const (
	// A smaller block is in use as a whole. A larger one may be untouched in part, so slices of its pages are read.
	smallestMeasured = 64 * units.KiB
	measuredSlices   = 32
	// largestBlock is beyond any address space; a larger size comes from a torn or corrupt entry.
	largestBlock = 1 << 48
)

var kinds = map[probeipc.Kind]record.Kind{probeipc.Malloc: record.Malloc, probeipc.Small: record.Small, probeipc.Mapped: record.Mapped}

// results are those of a census, block by block. The recording's own census has them only by stack, and many tests
// can share a stack.
type results struct {
	status record.CensusStatus
	links  []probeipc.Link
	labels []probeipc.Label
}

func (r *Runner) readResults() *results {
	found := &results{status: record.Complete}
	found.links, found.labels, _ = r.table.CensusResults()
	if r.table.Header.Census.Status == probeipc.PythonOnly || r.process.Allocator != "glibc" {
		found.status = record.PythonOnly
	}
	return found
}

// keptBuilder adds up blocks by span, source and path.
type keptBuilder struct {
	*Runner
	line   *record.Kept
	paths  *heap.PathIndex
	places map[record.SpanHeld]int
	// spanNumbers gives the line's numbers to the spans that it uses.
	spanNumbers map[int]int
}

// kept describes the blocks of the last boundary. found is nil without a census.
func (r *Runner) kept(moment record.Moment, found *results) *record.Kept {
	b := keptBuilder{
		Runner: r, line: &record.Kept{Moment: moment, Tests: r.tests, Elsewhere: r.elsewhere, Fixtures: slices.Clone(r.fixtures)},
		places: map[record.SpanHeld]int{}, spanNumbers: map[int]int{-1: 0}}
	b.line.Unsampled = r.unsampledLeft()
	if found == nil {
		for i := range r.blocks {
			b.addBlock(&r.blocks[i], record.Held{})
		}
		return b.line
	}
	b.line.Status, b.paths = found.status, r.tracker.heap.NewPathIndex(r.process, found.links)
	bySlot := make([][]probeipc.Label, len(r.blocks))
	for _, label := range found.labels {
		if int(label.Slot) < len(r.blocks) && r.blocks[label.Slot].Serial == label.Serial && label.Bytes <= largestBlock {
			bySlot[label.Slot] = append(bySlot[label.Slot], label)
		}
	}
	for slot, labels := range bySlot {
		if len(labels) > 0 {
			b.addLabelled(&r.blocks[slot], labels)
		}
	}
	b.line.Links = b.paths.Links
	return b.line
}

// addLabelled takes a block's own label, and those of the buffers in it. A mapping with several owners is a pool.
func (b *keptBuilder) addLabelled(block *probeipc.Block, labels []probeipc.Label) {
	heldBy := func(label probeipc.Label) record.Held {
		return record.Held{Reach: heap.ReachOf(label), Hops: int(label.Hops), Link: b.paths.Number(label.Link)}
	}
	largest := slices.MaxFunc(labels, func(a, b probeipc.Label) int { return cmp.Compare(a.Bytes, b.Bytes) })
	if largest.Bytes == 0 || 2*largest.Bytes > block.Size {
		if b.spans.of(block) >= 0 {
			b.addBlock(block, heldBy(largest))
		}
		return
	}
	var inBuffers float64
	for _, label := range labels {
		inBuffers += float64(label.Bytes)
	}
	scale := min(float64(block.Size)*b.residentShare(block)/inBuffers, 1)
	for _, label := range labels {
		held := heldBy(label)
		held.Bytes = int64(scale * float64(label.Bytes))
		b.add(-1, block, held)
	}
}

func (b *keptBuilder) addBlock(block *probeipc.Block, held record.Held) {
	at := b.spans.of(block)
	if at < 0 || block.Size == 0 || block.Size > largestBlock || block.Weight > largestBlock {
		return
	}
	held.Bytes = int64(float64(block.Weight) * b.residentShare(block))
	switch {
	case block.Kind == probeipc.Small && block.ObjectSize > 0:
		held.Blocks = int64(block.Weight / uint64(block.ObjectSize))
	case block.Kind == probeipc.Malloc:
		held.Blocks = int64(math.Round(float64(block.Weight) / float64(block.Size)))
	}
	b.add(at, block, held)
}

// residentShare takes a block of the heap to be full where its pages cannot be read, as after the process's death.
func (b *keptBuilder) residentShare(block *probeipc.Block) float64 {
	if block.Size < smallestMeasured {
		return 1
	}
	share, ok := b.process.Handle.Share(block.Address, block.Size, measuredSlices, func(page procfs.Page) bool {
		return page.Swapped() || page.Present() && !page.OfFile()
	})
	if !ok && block.Kind != probeipc.Mapped {
		return 1
	}
	return share
}

func (b *keptBuilder) add(span int, block *probeipc.Block, held record.Held) {
	if held.Bytes <= 0 {
		return
	}
	if _, known := b.spanNumbers[span]; !known {
		b.line.Spans = append(b.line.Spans, b.named(b.spans.list[span].Span))
		b.spanNumbers[span] = len(b.line.Spans)
	}
	source := record.Source{Kind: kinds[block.Kind], Stack: b.process.Stack(block.Stack), Thread: b.process.Stack(block.Thread)}
	key := record.SpanHeld{Held: record.Held{Source: source, Reach: held.Reach, Link: held.Link}, Span: b.spanNumbers[span]}
	if _, known := b.places[key]; !known {
		b.places[key], b.line.Held = len(b.line.Held), append(b.line.Held, key)
		b.tracker.heap.Stacks.Write(source.Stack)
		b.tracker.heap.Stacks.Write(source.Thread)
	}
	sum := &b.line.Held[b.places[key]]
	sum.Bytes, sum.Blocks, sum.Hops = sum.Bytes+held.Bytes, sum.Blocks+held.Blocks, max(sum.Hops, held.Hops)
}
