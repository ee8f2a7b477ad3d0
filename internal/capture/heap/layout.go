package heap

import (
	"cmp"
	"encoding/binary"
	"path"
	"slices"
	"sort"
	"strings"

	"whymem/internal/capture/probeipc"
	"whymem/internal/capture/proctree"
	"whymem/internal/record"
	"whymem/internal/sys/procfs"
	"whymem/internal/units"
)

const (
	glibc = "glibc"
	// glibcHeapSize is the size and the alignment of each heap of a thread's arena.
	glibcHeapSize = 64 * units.MiB
	// A thread that allocates at all has an arena, of 132 KiB at first.
	smallestArena = 1 * units.MiB
	// Less free heap than this is in every process, and needs no sites.
	smallestBlamedSlack = 8 * units.MiB
	// unmeasuredStack is what a new thread is taken to add until the next survey.
	unmeasuredStack = 256 * units.KiB
)

type span struct{ start, end uint64 }

func (s span) holds(address uint64) bool { return address >= s.start && address < s.end }

// spans are in order and do not overlap.
type spans []span

func (s spans) find(address uint64) (int, bool) {
	i := sort.Search(len(s), func(i int) bool { return s[i].end > address })
	return i, i < len(s) && s[i].holds(address)
}

func (s spans) size() (bytes int64) {
	for _, one := range s {
		bytes += int64(one.end - one.start)
	}
	return bytes
}

// ReadMaps reads the mappings if they may have changed.
func (r *Reader) ReadMaps(p *Process) {
	if p.mapsAt == p.MapsVersion() && len(p.Unresolved) == 0 {
		return
	}
	maps, err := p.Handle.Maps()
	p.mapsAt = p.MapsVersion()
	if err != nil || len(maps) == 0 {
		return
	}
	p.Maps = maps
	p.ResolveLibraries()
	if p.Table == nil {
		return
	}
	if code := maps.Find(p.Table.Header.Allocator); code != nil {
		p.allocatorCode, p.Allocator = span{code.Start, code.End}, allocatorName(code.Path)
	}
	p.shareCode()
}

func libraryName(file string) string {
	name := strings.TrimPrefix(path.Base(file), "lib")
	return name[:strings.IndexAny(name+".", ".-_")]
}

func allocatorName(file string) string {
	switch name := libraryName(file); {
	case strings.Contains(file, "musl"):
		return "musl"
	case name == "c":
		return glibc
	default:
		return name
	}
}

// LookForRuntime reads the mappings after each dlopen until libstdc++ is among them, even in an import: the probe
// must know it before the large libraries' constructors run, or all their memory would be libstdc++'s.
func (r *Reader) LookForRuntime(p *Process) {
	if p.Table != nil && !p.knowsRuntime && p.Table.Header.LastDlopen != p.lastDlopen {
		p.lastDlopen, p.staleCode = p.Table.Header.LastDlopen, 1
		r.ReadMaps(p)
	}
}

// shareCode tells the probe which code allocates only on behalf of its callers.
func (p *Process) shareCode() {
	var code []probeipc.CodeRange
	for _, m := range p.Maps {
		if !m.Executable || m.Inode == 0 {
			continue
		}
		entry := probeipc.CodeRange{Start: m.Start, End: m.End}
		if name := libraryName(m.Path); name == "c" || name == "stdc++" || name == "c++" || name == "whymem" {
			entry.IsRuntime = 1
			p.knowsRuntime = p.knowsRuntime || strings.HasSuffix(name, "++")
		}
		code = append(code, entry)
	}
	p.Table.SetCode(code)
}

func isAnonymous(m procfs.Mapping) bool {
	return m.Inode == 0 && m.Writable && (m.Path == "" || strings.HasPrefix(m.Path, "[anon:"))
}

// heaps returns the address space of the allocator's heaps, and those of them that are glibc's for threads.
func (p *Process) heaps() (heaps, ofThreads spans) {
	var run span // anonymous mappings that touch: huge pages that numpy asks for split a heap into several
	for i, m := range p.Maps {
		if m.Path == "[heap]" {
			heaps = append(heaps, span{m.Start, m.End})
		}
		if p.Allocator != glibc || !isAnonymous(m) {
			continue
		}
		if run.end != m.Start {
			run.start = m.Start
		}
		run.end = m.End
		var next procfs.Mapping
		if i+1 < len(p.Maps) && p.Maps[i+1].Start == m.End {
			next = p.Maps[i+1]
		}
		// The part of a heap that is not yet in use is reserved, up to the next boundary.
		isReserved := !next.Readable && next.End/glibcHeapSize > m.End/glibcHeapSize
		start := (run.start + glibcHeapSize - 1) &^ (glibcHeapSize - 1)
		if start < run.end && (isReserved || (start == run.start && run.end%glibcHeapSize == 0)) {
			heaps, ofThreads = append(heaps, span{start, run.end}), append(ofThreads, span{start, run.end})
			run = span{}
		}
	}
	for _, s := range p.heap.slots {
		if s.Kind == probeipc.Mapped && s.source.Kind == "" {
			heaps = append(heaps, span{s.Address, s.Address + s.Size})
		}
	}
	slices.SortFunc(heaps, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	return heaps, ofThreads
}

// countArenas leaves out those that are hardly used. A large one has many heaps, each of which begins with its address.
func (p *Process) countArenas(ofThreads spans) (count int) {
	sizes := map[uint64]uint64{}
	for _, heaps := range ofThreads {
		for start := heaps.start; start < heaps.end; start += glibcHeapSize {
			arena, word := start, make([]byte, 8)
			if p.Handle.ReadMemory(word, start) {
				arena = binary.NativeEndian.Uint64(word)
			}
			sizes[arena] += min(heaps.end-start, glibcHeapSize)
		}
	}
	for _, size := range sizes {
		if size >= smallestArena {
			count++
		}
	}
	return count
}

// LayoutDrift is how much unexplained memory a process has gained since its last SurveyLayout.
func (r *Reader) LayoutDrift(p *Process) int64 {
	if p.Table == nil {
		return 0
	}
	// Steps of a fiftieth keep the number of surveys, and of their lines, small however large the job grows.
	drift := p.unaccounted() - p.checkedUnaccounted - p.checkedUnaccounted/50
	if last := p.Table.Header.LastDlopen; last != p.lastDlopen {
		p.lastDlopen, p.staleCode = last, 2 // the first look may come while the library is still being loaded
	}
	if p.staleCode > 0 || p.heap.hasWastedReads() {
		drift = max(drift, SmallestDrift)
	}
	for _, id := range p.Unresolved {
		if !r.Stacks.InLibraryImport(id) {
			drift += p.heap.amounts[record.Source{Kind: record.Malloc, Stack: id}].Bytes
		}
	}
	return max(drift, int64(len(p.heap.threads)-p.heap.measuredThreads)*unmeasuredStack)
}

// LayoutIsUrgent is true when that is large.
func (r *Reader) LayoutIsUrgent(p *Process) bool {
	return p.Table != nil && p.unaccounted() >= p.checkedUnaccounted+max(LargestDrift, p.checkedUnaccounted/4)
}

// SurveyLayout checks that the unaccounted memory could be free heap at all: no more can be free than the heaps have room for.
// mallinfo would say the same, but walks every free chunk while it holds the allocator's locks.
func (r *Reader) SurveyLayout(p *Process) bool {
	p.mapsAt = proctree.MapsVersion{} // a thread's heap grows within its reservation, and the size does not show that
	r.ReadMaps(p)
	r.markReserved(p)
	r.measureStacks(p)
	heaps, _ := p.heaps()
	space := heaps.size() - p.earlierHeaps
	for _, s := range p.heap.slots {
		if _, inHeap := heaps.find(s.Address); inHeap && s.Kind == probeipc.Malloc {
			space -= s.resident
		}
	}
	// A heap that has just been trimmed has less room than the status of this tick knew of.
	status, err := p.Handle.Status()
	if err != nil {
		return false
	}
	unaccounted, before := p.unaccounted()-max(p.Status.Anon-status.Anon, 0), p.checkedUnaccounted
	// A block that is being filled looks the same for a moment, so it takes two surveys to put memory outside.
	outside := max(unaccounted-max(space, 0), 0)
	p.outside, p.suspected = min(outside, p.suspected), outside
	p.checkedUnaccounted = max(before, unaccounted-(outside-p.outside))
	p.staleCode = max(p.staleCode-1, 0)
	if unaccounted-outside >= smallestBlamedSlack && unaccounted > before {
		p.watchPins(unaccounted - outside)
		r.BlameFreed(p)
	}
	return before > 0 && unaccounted-before >= smallestBlamedSlack
}

func (r *Reader) measureStacks(p *Process) {
	p.heap.measuredThreads = len(p.heap.threads)
	for i := range p.heap.slots {
		s := &p.heap.slots[i]
		stack := p.Maps.Find(s.Address)
		if s.Kind != probeipc.Thread || stack == nil || stack.Path == "[heap]" {
			continue
		}
		// A stack is used from the top, and seldom to this depth; whatever lies deeper is left unexplained.
		const deepest = 2 * units.MiB
		size := min(s.Address-stack.Start, deepest) + uint64(procfs.PageSize)
		share, _ := p.Handle.Share(s.Address+uint64(procfs.PageSize)-size, size, slicesFor(size), procfs.Page.Present)
		r.setResident(p.heap, s, int64(share*float64(size)))
	}
}
