package collect

import (
	"whymem/internal/capture/probeipc"
	"whymem/internal/record"
	"whymem/internal/sys/procfs"
)

const unknown = -1

// process is what the collector knows of one program run by one process.
type process struct {
	record.Process
	handle *procfs.Process
	table  *probeipc.Table // nil without a probe, and until it has allocated enough
	parent *process
	born   float64
	ended  bool

	stat     procfs.Stat
	readAt   procfs.Stat // when status was last read
	status   procfs.Status
	steps    int64
	burst    int64
	burstsBy map[uint32]int64
	// bursting holds the stacks that have made a burst, and highest the most anonymous memory since the last sample.
	bursting map[uint32]bool
	highest  int64

	heap          *heap
	maps          procfs.Maps
	mapsAt        mapsVersion
	allocatorCode span
	// outside is what cannot be the allocator's, and suspected what the last survey alone said of it.
	outside, suspected int64
	knowsRuntime       bool
	lastDlopen         uint32
	staleCode          int // surveys still to be made because a library was loaded
	// checkedRest is the largest rest that a survey has compared with the size of the allocator's heaps.
	checkedRest int64
	arenas      arenaUse

	inherited     int64
	adopted       int64 // inherited from a parent that has ended
	borrowsMemory bool  // a child of vfork
	parentSerial  uint32
	sharing       sharing

	data, libraries fileSurvey
	mostFilePages   int64 // at any survey of its data
	surveyedAt      [taskCount]float64
	census          censusState
	torch           torchState

	stackIDs   map[uint32]record.StackID
	texts      map[uint32]string
	unresolved []record.StackID // native frames whose library is not known yet
	written    *record.Process
	blames     []record.Blame // not yet written
	namedAt    mapsVersion    // when the mappings were last read only to name a frame
}

func newProcess(handle *procfs.Process) *process {
	return &process{
		handle: handle, heap: newHeap(), inherited: unknown,
		stackIDs: map[uint32]record.StackID{}, texts: map[uint32]string{}, bursting: map[uint32]bool{},
	}
}

// close keeps the table for as long as a snapshot may write to it.
func (p *process) close() {
	p.handle.Close()
	if p.table != nil && p.census.snapshot == nil {
		p.table.Close()
		p.table = nil
	}
	p.ended = true
}

// rest is the anonymous memory that the process gained itself and that nothing the probe saw accounts for.
func (p *process) rest() int64 {
	return p.status.Anon + p.status.Swap - max(p.inherited, 0) - p.adopted - p.heap.total
}

func (c *Collector) readProcess(p *process) {
	// The census's scratch memory is ours, not the job's.
	if p.table != nil && p.table.Header.Census.InPause != 0 {
		return
	}
	hadCensus := c.readCensus(p)
	before := p.status
	moved := p.stat.Faults != p.readAt.Faults || p.stat.Resident != p.readAt.Resident
	if p.table != nil {
		c.describe(p)
		c.readHeap(p, moved)
		c.readTorch(p)
	}
	if moved {
		// A process that is exiting has no memory left to show, and keeps its last figures until it is gone.
		if status, err := p.handle.Status(); err == nil && status.Resident() > 0 {
			p.status, p.readAt = status, p.stat
			if p.table != nil {
				p.status.Shmem = max(p.status.Shmem-p.table.Resident(), 0)
			}
		}
	}
	if len(p.Command) == 0 {
		p.Command = scrubbedCommand(p.handle) // empty in the middle of an exec
	}
	c.settleInheritance(p)
	if !hadCensus && before.Peak > 0 {
		c.noteBurst(p, before)
	}
}

func (c *Collector) describe(p *process) {
	header := &p.table.Header
	p.Interval, p.steps = int64(header.Interval), int64(header.Steps)
	p.HasStacks, p.HasCensus = header.Flags&probeipc.HasStacks != 0, header.Flags&probeipc.HasCensus != 0
	p.Overflowed = header.Flags&(probeipc.StacksFull|probeipc.BlocksFull) != 0 || len(c.stacks.frames) == mostFrames
	if p.Python == "" && header.Flags&probeipc.HasPython != 0 {
		p.Python = p.table.Python()
	}
}

// settleInheritance gives the pages of a parent that has ended to its eldest fork, which alone counts them then.
func (c *Collector) settleInheritance(p *process) {
	if p.borrowsMemory {
		p.inherited = p.status.Anon
	}
	if p.inherited == unknown {
		p.inherited = 0
		if p.Forked && p.parent != nil && !p.parent.ended {
			p.inherited = min(p.status.Anon, p.parent.status.Anon)
		}
	}
	if p.inherited == 0 || p.parent == nil || !p.parent.ended {
		return
	}
	ended := p.parent
	if ended.inherited > 0 {
		p.parent = ended.parent
		return
	}
	p.adopted, p.inherited, p.sharing, p.parent = p.inherited, 0, sharing{}, nil
	for _, sibling := range c.tree.ordered {
		if sibling.parent == ended && sibling.inherited > 0 {
			sibling.parent, sibling.parentSerial = p, 0
		}
	}
}
