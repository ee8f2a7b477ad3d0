package heap

import (
	"maps"
	"slices"

	"whymem/internal/record"
	"whymem/internal/sys/clock"
	"whymem/internal/units"
)

// Arrow, polars and others map a pool once, often in their import, and fill it for ever after. So a mapping's new pages
// are charged to the line that was running when they came, which is found by catching the process in a page fault.

const (
	// A mapping that gains this much, after it was first measured, is being filled.
	smallestFill = 1 * units.MiB
	// After that its process is watched for this many seconds, and the lines that were caught count for as long.
	fillSeconds = 3.0
	// It is fuller than ever once it has passed its last such level by one part in so many.
	highStep = 50
)

// fillers are the stacks that were caught filling memory.
type fillers struct {
	// caught counts those since the last fill. Those of used were charged with it.
	// sure are the latest that cannot have been filling anything else.
	caught, used, sure       map[record.StackID]int64
	caughtAt, sureAt, filled float64
	// highAt is when a mapping last had more than ever.
	highAt float64
	faults int64
	// usesMalloc has the Python stacks with large blocks of malloc, whose page faults may be in those.
	usesMalloc map[record.StackID]bool
}

func (r *Reader) noteMalloc(p *Process, s *slot) {
	if s.source.Kind != record.Malloc || s.Size < largestPin {
		return
	}
	if p.fillers.usesMalloc == nil {
		p.fillers.usesMalloc = map[record.StackID]bool{}
	}
	p.fillers.usesMalloc[r.Stacks.Parent(s.source.Stack)] = true
}

// IsFilling reports whether WatchFills has anything to do.
func (r *Reader) IsFilling() bool {
	return slices.ContainsFunc(r.Processes, func(p *Process) bool { return p.isFilling(r.Tree.Now) })
}

// SinceFullest is the seconds since a pool was last fuller than ever. If that is long ago the pools only refill, as in
// a loop that frees what it fills.
func (r *Reader) SinceFullest() (seconds float64, onlyRefills bool) {
	seconds = fillSeconds
	for _, p := range r.Processes {
		if p.isFilling(r.Tree.Now) {
			seconds = min(seconds, r.Tree.Now-p.fillers.highAt)
		}
	}
	return seconds, seconds == fillSeconds
}

func (p *Process) isFilling(now float64) bool {
	return p.fillers.filled > 0 && now-p.fillers.filled < fillSeconds
}

// WatchFills looks once at each process whose pools are being filled. Call it often: most calls are short.
func (r *Reader) WatchFills() {
	for _, p := range r.Processes {
		// An import's stacks are deep, and would be dropped.
		if p.isFilling(r.Tree.Now) && p.Table != nil && p.Table.Refresh() == nil && !p.IsInImport(clock.Monotonic()) {
			r.catchFiller(p)
		}
	}
}

// catchFiller counts a stack only if the process took page faults while that was read.
func (r *Reader) catchFiller(p *Process) {
	f := &p.fillers
	before, err := p.Handle.Stat()
	if err != nil || before.Faults == f.faults {
		return
	}
	stacks := p.frames().Stacks()
	after, err := p.Handle.Stat()
	f.faults = after.Faults
	if err != nil || after.Faults == before.Faults {
		return
	}
	// Idle threads wait in the standard library.
	if working := slices.DeleteFunc(slices.Clone(stacks), func(s []record.Frame) bool { return s[len(s)-1].IsStandard() }); len(working) > 0 {
		stacks = working
	}
	for _, stack := range stacks {
		if f.caught == nil || r.Tree.Now-f.caughtAt > fillSeconds {
			f.caught = map[record.StackID]int64{}
		}
		// An import takes many page faults, and next to none in a pool.
		if id := p.Running(stack); !r.Stacks.InLibraryImport(id) {
			f.caught[id]++
			f.caughtAt = r.Tree.Now
		}
	}
}

// useCaught makes the stacks that were caught since the last fill the ones to charge, if there are any. Those that use
// malloc too count only if no other was caught lately.
func (f *fillers) useCaught(now float64) {
	if len(f.caught) == 0 {
		return
	}
	sure := maps.Clone(f.caught)
	maps.DeleteFunc(sure, func(stack record.StackID, _ int64) bool { return f.usesMalloc[stack] })
	if len(sure) > 0 {
		f.sure, f.sureAt = sure, now
	}
	f.used, f.caught = f.caught, nil
	if len(f.sure) > 0 && now-f.sureAt < fillSeconds {
		f.used = f.sure
	}
}

// fillersOf returns the sources of a mapping's new pages, each with its weight.
func (r *Reader) fillersOf(p *Process, s *slot, bytes int64) map[record.Source]int64 {
	f, own := &p.fillers, map[record.Source]int64{s.source: 1}
	isNew := s.shares == nil
	isImported := r.Stacks.InLibraryImport(s.source.Stack)
	if p.frames() == nil || (isNew && !isImported && r.Stacks.HasPython(s.source.Stack)) {
		return own
	}
	if !p.isFilling(r.Tree.Now) {
		// Python maps arenas of that size before the probe can tell them apart.
		if s.Size <= smallestFill || bytes < smallestFill && !s.creeps(bytes) {
			return own
		}
		r.catchFiller(p)
	}
	f.filled, p.heap.changed = r.Tree.Now, true
	line := p.Running(p.running)
	if len(f.caught) == 0 && line != 0 {
		isOver := func(stack record.StackID, _ int64) bool { return r.isOver(stack, line) }
		hadSome := len(f.used) > 0
		maps.DeleteFunc(f.sure, isOver)
		if maps.DeleteFunc(f.used, isOver); hadSome && len(f.used) == 0 {
			f.used = map[record.StackID]int64{line: 1}
		}
	} else if line != 0 {
		maps.DeleteFunc(f.sure, func(stack record.StackID, _ int64) bool { return r.Stacks.IsSingle(stack) })
	}
	f.useCaught(r.Tree.Now)
	if len(f.used) == 0 || r.Tree.Now-f.caughtAt > fillSeconds {
		// No line was caught. Anything is nearer the truth than an import or a line that is over, and a library's own
		// threads work for the step that a script is at.
		running := r.Stacks.OutsideLazyImport(p.Running(p.frames().Main()))
		isForStep := !r.Stacks.HasPython(s.source.Stack) && line != 0 && r.Stacks.IsSingle(line)
		if (isImported || isForStep || r.isOver(s.source.Stack, running)) && !r.Stacks.InLibraryImport(running) {
			return map[record.Source]int64{{Kind: record.Mapped, Stack: r.Stacks.WithCaller(running, s.source.Stack)}: 1}
		}
		return own
	}
	sources := map[record.Source]int64{}
	for stack, count := range f.used {
		sources[record.Source{Kind: record.Mapped, Stack: r.Stacks.WithCaller(stack, s.source.Stack)}] += count
	}
	return sources
}

// isOver reports whether a stack's line runs once and has ended, so that it fills nothing more.
func (r *Reader) isOver(stack, running record.StackID) bool {
	return running != 0 && r.Stacks.IsSingle(stack) && !r.Stacks.Passes(stack, running)
}

// creeps counts a small gain, and reports whether those at the mapping's highest level add up to a fill, as in a slow leak.
func (s *slot) creeps(bytes int64) bool {
	if s.resident+bytes <= s.highest {
		return false
	}
	s.crept += bytes
	return s.crept >= smallestFill
}

// setFilled changes a mapping's resident bytes. Pages that go are taken from all its sources alike.
func (r *Reader) setFilled(p *Process, s *slot, bytes int64) {
	change, weights := bytes-s.resident, s.shares
	if change > 0 {
		weights = r.fillersOf(p, s, change)
	}
	if bytes >= s.highest+max(smallestFill, s.highest/highStep) {
		s.highest, p.fillers.highAt = bytes, r.Tree.Now
	}
	if s.shares == nil {
		s.shares = map[record.Source]int64{}
	}
	for source, part := range split(change, weights) {
		r.add(p.heap, source, part, 0)
		s.shares[source] += part
		if part > 0 {
			r.noteFilled(p, source.Stack)
		}
	}
	maps.DeleteFunc(s.shares, func(_ record.Source, share int64) bool { return share == 0 })
	s.resident = bytes
}

// split shares bytes out by weights, so that the parts add up exactly.
func split(bytes int64, weights map[record.Source]int64) map[record.Source]int64 {
	var left int64
	for _, weight := range weights {
		left += weight
	}
	parts := make(map[record.Source]int64, len(weights))
	for source, weight := range weights {
		parts[source] = bytes
		if weight != left {
			parts[source] = int64(float64(bytes) * float64(weight) / float64(left))
		}
		bytes, left = bytes-parts[source], left-weight
	}
	return parts
}
