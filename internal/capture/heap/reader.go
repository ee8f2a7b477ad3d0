// Package heap reads the anonymous memory of a job's processes: the blocks in each probe's table and how much of them
// is resident, the free heap, the pages that forks have copied, and the census of what holds each block.
package heap

import (
	"time"

	"whymem/internal/capture/probeipc"
	"whymem/internal/capture/proctree"
	"whymem/internal/capture/pyframes"
	"whymem/internal/capture/stacks"
	"whymem/internal/record"
	"whymem/internal/sys/clock"
	"whymem/internal/units"
)

// A survey is a costly reading. Its drift is how many bytes have moved, or may have, since it was last made.
const (
	// SmallestDrift is the minimum that is worth a survey.
	SmallestDrift = 2 * units.MiB
	// UrgentRise is the rise above any earlier level that makes a survey urgent.
	UrgentRise = 8 * units.MiB
	// LargestDrift caps a survey's priority, so that one restless counter cannot starve the others.
	LargestDrift = 32 * units.MiB
)

// Reader reads the heaps of one job. Set the first group of fields before use.
type Reader struct {
	Tree   *proctree.Tree
	Stacks *stacks.Tree
	Out    *record.Writer
	Clock  clock.Clock
	// MaxPause bounds each census. With 0, no census is taken.
	MaxPause time.Duration

	// Headroom is what is left before the nearest limit, and LimitSumsRSS is set if some limit is on summed RSS. The
	// caller keeps both up to date.
	Headroom     int64
	LimitSumsRSS bool

	// Processes are in the tree's order.
	Processes []*Process
	// LastGarbageAt is when a garbage collector last freed much at once.
	LastGarbageAt float64
	HasPagemap    bool

	// byNode also has the ancestors that have ended.
	byNode                        map[*proctree.Process]*Process
	census                        censusPlan
	blocks                        []probeipc.Block
	tensors                       []probeipc.Tensor
	tellsExclusive, forkKeepsPins bool
	objectWatches                 int // that the recording has
}

// New completes a reader.
func New(r Reader) *Reader {
	r.HasPagemap, r.tellsExclusive = r.Tree.Proc.PagemapSupport()
	r.forkKeepsPins, r.census.requestedAt = forkKeepsPins(r.Tree.Proc.KernelRelease()), -requestPatience
	return &r
}

// Process is a process of the tree, with what is known of its heap.
type Process struct {
	*proctree.Process
	*stacks.Resolver

	steps, burst int64
	burstsBy     map[uint32]int64
	burstAt      uint32
	// bursting holds the stacks that have made a burst, and highest the maximum of anonymous memory since the last sample.
	bursting map[uint32]bool
	highest  int64

	heap          *heap
	mapsAt        proctree.MapsVersion
	allocatorCode span
	// outside is what cannot be the allocator's, and suspected what the last survey alone said of it.
	outside, suspected int64
	// earlierHeaps is the size of the allocator's heaps when the probe was injected.
	earlierHeaps int64
	knowsRuntime bool
	lastDlopen   uint32
	staleCode    int // surveys still to be made because a library was loaded
	// checkedUnaccounted is the maximum that a survey has compared with the size of the allocator's heaps.
	checkedUnaccounted int64

	frameReader *pyframes.Reader
	running     []record.Frame
	cachedNames cachedNames

	variables variablesPlan
	// waitsAt is the running stack, while the main thread waits for others.
	waitsAt     record.StackID
	arenas      arenaUse
	fillers     fillers
	pins        pinSearch
	copies      stackCopies
	sharing     sharing
	census      censusState
	devices     devices
	objectWatch objectWatch
	blames      []record.Blame // not yet written
}

// Sync brings Processes up to date with the tree. The old slice stays as it was.
func (r *Reader) Sync() {
	if r.Tree.Changed != r.Tree.Now {
		return
	}
	old := r.byNode
	r.byNode, r.Processes = map[*proctree.Process]*Process{}, nil
	for _, node := range r.Tree.Ordered {
		for above := node; above != nil && r.byNode[above] == nil; above = above.ParentProcess {
			r.byNode[above] = old[above]
		}
		if r.byNode[node] == nil {
			p := &Process{Process: node, Resolver: r.Stacks.NewResolver(node), heap: newHeap(), bursting: map[uint32]bool{}}
			if parent := r.parentOf(p); parent != nil && p.Forked {
				p.allocatorCode, p.cachedNames.cache = parent.allocatorCode, parent.cachedNames.cache
			}
			r.byNode[node] = p
		}
		r.Processes = append(r.Processes, r.byNode[node])
	}
}

// ByPID returns a running process, or nil.
func (r *Reader) ByPID(pid int) *Process { return r.byNode[r.Tree.ByPID[pid]] }

func (r *Reader) parentOf(p *Process) *Process { return r.byNode[p.ParentProcess] }

// Close keeps the table for as long as a snapshot may write to it.
func (p *Process) Close() {
	p.Process.Close()
	if p.Table != nil && p.census.snapshot == nil {
		p.Table.Close()
		p.Table = nil
	}
}

// IsImporting reports whether the process's latest allocations were made by an import.
func (p *Process) IsImporting() bool { return p.heap.importing }

// importIsOverAfter is longer than a running import leaves between its samples.
const importIsOverAfter = 10 * time.Millisecond

// IsInImport reports whether a library's import runs at this very moment, by the monotonic clock.
func (p *Process) IsInImport(now time.Duration) bool {
	return p.Table != nil && (now-time.Duration(p.Table.Header.ImportingAt)).Abs() < importIsOverAfter
}

// SetTable gives a process the table that its probe has sent.
func (r *Reader) SetTable(p *Process, table *probeipc.Table) {
	p.Table, p.Probed = table, true
	if p.Allocator == "" {
		r.ReadMaps(p)
	}
	if p.IsEnteredLate {
		r.noteEarlier(p)
	}
	p.shareCode()
}

// Read makes the cheap reading of a process, and reports whether it could.
func (r *Reader) Read(p *Process) bool {
	// The census's scratch memory is ours, not the job's.
	if p.Table != nil && p.Table.Header.Census.InPause != 0 {
		return false
	}
	// A census of variables comes at a peak, and takes too little memory to pass for one.
	isLarge := p.census.request != nil && p.census.request.plan == nil
	hadLargeCensus, before := r.ReadCensus(p) && isLarge, p.Status
	if p.Table != nil {
		r.describe(p)
		r.readHeap(p, p.HasMoved())
		r.unwindCopies(p)
		r.followObjectWatch(p)
	}
	p.ReadStatus()
	if r.Tree.SettleInheritance(p.Process) {
		p.sharing = sharing{}
	}
	if !hadLargeCensus && before.Peak > 0 {
		r.noteBurst(p, before)
	}
	return true
}

// unaccounted is the anonymous memory that the process gained itself and that nothing the probe saw accounts for.
func (p *Process) unaccounted() int64 {
	return p.Status.Anon + p.Status.Swap - max(p.Inherited, 0) - p.Adopted - p.Earlier - p.heap.total
}

func (r *Reader) describe(p *Process) {
	header := &p.Table.Header
	p.Interval, p.steps = int64(header.Interval), int64(header.Steps)
	p.HasStacks, p.HasCensus = header.Flags&probeipc.HasStacks != 0, header.Flags&probeipc.HasCensus != 0
	p.Overflowed = header.Flags&(probeipc.StacksFull|probeipc.BlocksFull) != 0 || r.Stacks.IsFull()
	if p.Python == "" && header.Flags&probeipc.HasPython != 0 {
		p.Python = p.Table.Python()
	}
}

func distance(a, b int64) int64 { return max(a-b, b-a) }
