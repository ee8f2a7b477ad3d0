package heap

import (
	"cmp"
	"slices"

	"whymem/internal/capture/probeipc"
	"whymem/internal/record"
	"whymem/internal/sys/procfs"
)

const (
	// maxBlamed is more sites than anyone reads.
	maxBlamed = 24
	// blocksChecked bounds the pagemap reads of one blame; beyond it, small blocks are picked evenly.
	blocksChecked = 512
)

// noteBlame keeps the latest blame of a topic for the process's next sample, so that blames back off as samples do.
func (r *Reader) noteBlame(blame record.Blame, p *Process, sites map[record.StackID]int64) {
	for stack, bytes := range sites {
		if bytes > 0 {
			blame.Sites = append(blame.Sites, record.Amount{Source: record.Source{Stack: stack}, Bytes: bytes})
		}
	}
	if len(blame.Sites) == 0 {
		return
	}
	slices.SortFunc(blame.Sites, func(a, b record.Amount) int { return cmp.Compare(b.Bytes, a.Bytes) })
	blame.Time, blame.Process, blame.Sites = r.Tree.Now, p.ID, blame.Sites[:min(len(blame.Sites), maxBlamed)]
	p.blames = append(slices.DeleteFunc(p.blames, func(b record.Blame) bool { return b.Topic == blame.Topic }), blame)
}

func (r *Reader) writeBlames(p *Process) {
	if p.burst > 0 {
		r.blameBurst(p)
	}
	for _, blame := range p.blames {
		for _, site := range blame.Sites {
			r.Stacks.Write(site.Stack)
		}
		for _, pin := range blame.Pins {
			r.Stacks.Write(pin.Stack)
		}
		r.Stacks.Write(blame.Last)
		r.Out.Add(record.Line{Blame: &blame})
	}
	p.blames = nil
}

// cover marks a span as taken, and returns how many of its bytes were not yet.
func (s *spans) cover(added span) uint64 {
	first, _ := s.find(added.start)
	fresh, merged, last := added.end-added.start, added, first
	for ; last < len(*s) && (*s)[last].start < added.end; last++ {
		old := (*s)[last]
		fresh -= min(old.end, added.end) - max(old.start, added.start)
		merged = span{min(merged.start, old.start), max(merged.end, old.end)}
	}
	*s = slices.Replace(*s, first, last, merged)
	return fresh
}

// BlameFreed finds the sites whose blocks were where the heap is now free and still resident. Each free range goes to
// the block that lived there longest: the heap grew around that one, and short-lived blocks only reused the space.
// Counting freed bytes instead would blame the line that allocates and frees most often.
func (r *Reader) BlameFreed(p *Process) {
	heaps, ofThreads := p.heaps()
	var taken spans
	for _, s := range p.heap.slots {
		if s.Kind == probeipc.Malloc && s.Size >= smallestMeasured && s.source.Kind != "" {
			taken.cover(span{s.Address, s.Address + s.Size})
		}
	}
	freed := slices.DeleteFunc(p.Table.Freed(), func(f probeipc.Freed) bool {
		_, inHeap := heaps.find(f.Address)
		return !inHeap || f.Weight > largestBlock
	})
	slices.SortFunc(freed, func(a, b probeipc.Freed) int {
		return cmp.Or(cmp.Compare(b.Lifetime, a.Lifetime), cmp.Compare(b.Size, a.Size))
	})
	sites := map[record.StackID]int64{}
	var total, inThreadHeaps float64
	for i, block := range freed {
		// A sampled small block stands for its neighbours too.
		bytes := float64(taken.cover(span{block.Address, block.Address + block.Weight}))
		if bytes > 0 && i < blocksChecked && block.Size >= smallestMeasured {
			if share, ok := p.Handle.Share(block.Address, block.Size, 4, procfs.Page.Present); ok {
				bytes *= share
			}
		}
		sites[p.Stack(block.Stack)] += int64(bytes)
		total += bytes
		if m := p.Maps.Find(block.Address); m != nil && m.Path != "[heap]" && p.Allocator == glibc {
			inThreadHeaps += bytes
		}
	}
	r.noteBlame(record.Blame{
		Topic: record.FreedBlocks, ThreadArenas: p.countArenas(ofThreads), InThreadArenas: inThreadHeaps / max(total, 1), Pins: r.findPins(p, heaps),
	}, p, sites)
}

// blameCopied finds which of the parent's blocks have become the child's own pages.
func (r *Reader) blameCopied(child *Process) {
	slots := r.parentOf(child).heap.slots
	stride := len(slots)/blocksChecked + 1
	sites, objects := map[record.StackID]int64{}, smallObjectsBefore(slots, child.ParentSerial)
	for i, s := range slots {
		weight := float64(s.resident)
		if s.Size < suddenChange {
			weight *= float64(stride)
			if i%stride != 0 {
				continue
			}
		}
		if weight == 0 || s.Serial > child.ParentSerial || (s.Kind != probeipc.Malloc && s.Kind != probeipc.Arena && s.Kind != probeipc.Mapped) {
			continue
		}
		if r.tellsExclusive {
			share, _ := child.Handle.Share(s.Address, s.Size, 32, procfs.Page.Exclusive)
			weight *= share
		}
		stack := s.source.Stack
		// Small objects are not always sampled. Where one is, it knows better than the line that asked for its arena.
		at, _ := slices.BinarySearchFunc(objects, s.Address, func(o *slot, address uint64) int { return cmp.Compare(o.Address, address) })
		if s.Kind == probeipc.Arena && at < len(objects) && objects[at].Address < s.Address+s.Size {
			stack = objects[at].source.Stack
		}
		sites[stack] += int64(weight)
	}
	r.noteBlame(record.Blame{Topic: record.CopiedPages}, child, sites)
}

// smallObjectsBefore returns the sampled ones that are no newer than a serial, by address.
func smallObjectsBefore(slots []slot, serial uint32) (objects []*slot) {
	for i := range slots {
		if slots[i].Kind == probeipc.Small && slots[i].Serial <= serial {
			objects = append(objects, &slots[i])
		}
	}
	slices.SortFunc(objects, func(a, b *slot) int { return cmp.Compare(a.Address, b.Address) })
	return objects
}

func (r *Reader) blameBurst(p *Process) {
	sites := map[record.StackID]int64{}
	for node, bytes := range p.burstsBy {
		sites[r.forWaitingLine(p, p.Stack(node))] += bytes
	}
	r.noteBlame(record.Blame{Topic: record.BurstBlocks, Last: p.Stack(p.burstAt)}, p, sites)
}
