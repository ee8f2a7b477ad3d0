package heap

import (
	"whymem/internal/capture/probeipc"
	"whymem/internal/record"
	"whymem/internal/sys/procfs"
	"whymem/internal/units"
)

const (
	// A block under this size shares its pages with others, and is taken to be resident.
	smallestMeasured = 16 * units.KiB
	// A block that is this resident is not measured again: malloc gives pages back only once they are free.
	settledShare = 0.98
	// Between these sizes a block that is full at both ends and in the middle is taken to be full, which is most arrays.
	// A smaller one takes one read anyway, and in a larger one a gap could be a finding.
	smallestSpotChecked, largestSpotChecked = 1 * units.MiB, 32 * units.MiB
	// A scan holds up the job's mmap calls for as long as it walks page tables: about a millisecond for this many bytes.
	largestScannedTables = 2 * units.MiB
	// A block that did not change is measured half as often, down to once in this many ticks...
	longestWait = 32
	// ...unless both it and the process's change since the last tick are at least this large.
	suddenChange = 4 * units.MiB
	// A running import adds this much in a tick; memory from an earlier one is touched more slowly.
	smallestImport = 512 * units.KiB
)

var kinds = map[probeipc.Kind]record.Kind{
	probeipc.Malloc: record.Malloc, probeipc.Small: record.Small, probeipc.Mapped: record.Mapped,
	probeipc.Arena: record.Arena, probeipc.Thread: record.ThreadStack,
}

// slot mirrors a slot of the table, with how much of its block is resident.
type slot struct {
	probeipc.Block
	source                   record.Source // of no kind for a block that is no amount
	resident, highest, crept int64
	// shares splits the resident bytes of a mapping by the lines that filled it. It is nil until that is measured.
	shares     map[record.Source]int64
	wait, idle uint8
	settled    bool
	// isEmpty is set while its last measurement found no page, and isReserved while no page of it may be touched.
	isEmpty, isReserved bool
	// holdsImport marks an arena that a fork got in a library's import. The probe samples no objects there.
	holdsImport bool
}

// heap is one process's amounts, kept up to date from the slots that changed.
type heap struct {
	slots   []slot
	amounts map[record.Source]record.Amount
	written map[record.Source]record.Amount
	dirty   map[record.Source]bool
	threads map[uint32]bool
	// blocks counts those that are large enough to be sampled one by one.
	blocks map[record.Source]int
	made   map[record.StackID]making
	// total leaves out small objects, which lie within the arenas.
	total, arenas, small, imported int64

	empty emptyBlocks

	changes         uint64
	measuredThreads int
	changed         bool
	importing       bool
	hasStatic       bool
}

func newHeap() *heap {
	return &heap{
		amounts: map[record.Source]record.Amount{}, written: map[record.Source]record.Amount{},
		dirty: map[record.Source]bool{}, threads: map[uint32]bool{}, blocks: map[record.Source]int{}, made: map[record.StackID]making{},
	}
}

func (r *Reader) add(h *heap, source record.Source, bytes int64, count int) {
	if source.Kind == "" || (bytes == 0 && count == 0) {
		return
	}
	amount := h.amounts[source]
	amount = record.Amount{Source: source, Bytes: amount.Bytes + bytes, Count: amount.Count + count}
	h.amounts[source], h.dirty[source] = amount, true
	if amount.Bytes == 0 && amount.Count == 0 {
		delete(h.amounts, source)
	}
	switch source.Kind {
	case record.Small:
		h.small += bytes
		return
	case record.Arena:
		h.arenas += bytes
	}
	h.total += bytes
	if r.Stacks.InLibraryImport(source.Stack) {
		h.imported += bytes
	}
}

func (s *slot) count() int {
	if s.Kind == probeipc.Thread {
		return 1
	}
	return 0
}

func (r *Reader) setResident(h *heap, s *slot, bytes int64) {
	r.add(h, s.source, bytes-s.resident, 0)
	if s.holdsImport {
		r.add(h, record.Source{Kind: record.Small, Stack: s.source.Stack}, bytes-s.resident, 0)
	}
	s.resident = bytes
}

func (r *Reader) readHeap(p *Process, moved bool) {
	h := p.heap
	imported := h.imported
	h.changed = h.changes != p.Table.Header.Changes
	if h.changed {
		h.changes = p.Table.Header.Changes
		r.blocks = p.Blocks(r.blocks)
		r.mirror(p, r.blocks)
	}
	if h.changed || moved {
		sudden := distance(p.Stat.Resident, p.StatAtStatus.Resident) >= suddenChange
		counts := r.residencyTest(p)
		r.measureEmpty(p, counts, sudden)
		for i := range h.slots {
			if s := &h.slots[i]; !s.settled && !s.isEmpty && s.Kind != probeipc.Unused && s.isDue(sudden) {
				r.measure(p, s, counts)
			}
		}
	}
	h.importing = h.imported-imported >= smallestImport
	r.measureArenas(p)
}

func (r *Reader) mirror(p *Process, blocks []probeipc.Block) {
	h := p.heap
	h.slots = append(h.slots, make([]slot, max(len(blocks)-len(h.slots), 0))...)
	running := 0
	for i := range blocks {
		if blocks[i].Kind == probeipc.Thread {
			h.threads[blocks[i].TID] = true
			running++
		}
	}
	someEnded := running != len(h.threads)
	if someEnded {
		clear(h.threads)
		for i := range blocks {
			if blocks[i].Kind == probeipc.Thread {
				h.threads[blocks[i].TID] = true
			}
		}
	}
	for i := range blocks {
		s, block := &h.slots[i], &blocks[i]
		same := s.Serial == block.Serial && s.Kind == block.Kind && s.Weight == block.Weight
		if same && (!someEnded || s.source.Thread == 0 || h.threads[s.TID]) {
			continue
		}
		if s.Kind == probeipc.File || block.Kind == probeipc.File {
			p.FileChanges++
		}
		if s.shares != nil {
			r.setFilled(p, s, 0)
		}
		r.setResident(h, s, 0)
		r.add(h, s.source, 0, -s.count())
		h.countBlock(s, -1)
		*s = slot{Block: *block, source: r.sourceOf(p, block)}
		s.settled = s.source.Kind == "" || s.Kind == probeipc.Thread
		s.holdsImport = s.source.Kind == record.Arena && p.Forked && !p.IsEnteredLate && r.Stacks.InLibraryImport(s.source.Stack)
		r.add(h, s.source, 0, s.count())
		h.countBlock(s, 1)
		r.noteMalloc(p, s)
		r.noteMade(p, s)
	}
}

func (h *heap) countBlock(s *slot, change int) {
	if s.Kind == probeipc.Malloc && s.Weight >= s.Size && s.Weight < s.Size+smallestMeasured {
		h.blocks[s.source] += change
		if h.blocks[s.source] == 0 {
			delete(h.blocks, s.source)
		}
	}
}

// largestBlock is beyond any address space; a larger size comes from a torn or corrupt entry.
const largestBlock = 1 << 48

func (r *Reader) sourceOf(p *Process, block *probeipc.Block) record.Source {
	kind := kinds[block.Kind]
	if kind == "" || block.Size > largestBlock || block.Weight > largestBlock || p.isAllocatorsOwn(block) {
		return record.Source{}
	}
	source := record.Source{Kind: kind, Stack: p.Stack(block.Stack)}
	if block.Thread != 0 && kind != record.Arena && p.heap.threads[block.TID] {
		source.Thread = p.Stack(block.Thread)
		if kind == record.Malloc {
			source.Stack = r.forWaitingLine(p, source.Stack)
		}
	}
	return source
}

// isAllocatorsOwn reports whether jemalloc or the like mapped this for its heap, whose blocks are counted already.
func (p *Process) isAllocatorsOwn(block *probeipc.Block) bool {
	if block.Kind != probeipc.Mapped || p.Allocator == glibc {
		return false
	}
	node, _ := p.Table.Node(block.Stack)
	return p.allocatorCode.holds(node.Address)
}

// residencyTest tells a page that takes memory from the shared page of zeros, by whether it is exclusive. That
// fails once a fork or a snapshot shares the real pages too, and on old kernels; the ledger then caps the total by the
// kernel's.
func (r *Reader) residencyTest(p *Process) func(procfs.Page) bool {
	if r.tellsExclusive && !r.hasForks(p) && p.census.request == nil && p.census.snapshot == nil {
		return func(page procfs.Page) bool {
			return page.Swapped() || page.Present() && page.Exclusive() && !page.OfFile()
		}
	}
	return func(page procfs.Page) bool { return page.Swapped() || page.Present() && !page.OfFile() }
}

// slicesFor reads all of a block up to 4 MiB, and a quarter of it up to 128 MiB.
func slicesFor(size uint64) int { return int(min(max(size/(512*units.KiB), 32), 256)) }

// residentShare also gives about how many system calls that took.
func (p *Process) residentShare(s *slot, counts func(procfs.Page) bool) (share float64, reads int) {
	isHeap := s.Kind != probeipc.Mapped
	if isHeap && s.Size >= smallestSpotChecked && s.Size <= largestSpotChecked && p.Handle.SeemsFull(s.Address, s.Size, counts) {
		return 1, 1
	}
	if p.Status.Tables > 0 && p.Status.Tables <= largestScannedTables {
		if share, ok := p.Handle.ScanShare(s.Address, s.Size); ok {
			return share, 1
		}
	}
	share, ok := p.Handle.Share(s.Address, s.Size, slicesFor(s.Size), counts)
	if !ok && isHeap {
		share = 1
	}
	return share, readsFor(s.Size)
}

// isDue counts a tick, and reports whether the slot has waited long enough.
func (s *slot) isDue(sudden bool) bool {
	s.idle = min(s.idle+1, longestWait)
	return s.idle >= s.wait || (sudden && s.Size >= suddenChange)
}

func (r *Reader) measure(p *Process, s *slot, counts func(procfs.Page) bool) (reads int) {
	if s.Size < smallestMeasured || !r.HasPagemap {
		r.setResident(p.heap, s, int64(s.Weight))
		s.settled = true
		return 0
	}
	share, reads := p.residentShare(s, counts)
	resident := int64(share * float64(s.Weight))
	s.idle = 0
	if resident == s.resident {
		s.wait = min(max(2*s.wait, 1), longestWait)
	} else {
		s.wait = 0
	}
	if s.Kind == probeipc.Mapped {
		r.setFilled(p, s, resident)
	} else {
		r.setResident(p.heap, s, resident)
	}
	s.settled, s.isEmpty = share >= settledShare && s.Kind != probeipc.Mapped, share == 0
	return reads
}
