package heap

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"whymem/internal/capture/probeipc"
	"whymem/internal/capture/stacks"
	"whymem/internal/record"
	"whymem/internal/sys/clock"
)

var (
	statuses = map[probeipc.CensusStatus]record.CensusStatus{
		probeipc.Complete: record.Complete, probeipc.PythonOnly: record.PythonOnly, probeipc.OutOfTime: record.OutOfTime,
		probeipc.OutOfMemory: record.OutOfMemory, probeipc.Crashed: record.Crashed, probeipc.Stuck: record.Stuck, probeipc.NotStarted: record.NotStarted,
	}
	reaches   = []record.Reach{record.Unreached, record.Rooted, record.External, record.Garbage}
	linkKinds = []record.LinkKind{"", record.ModuleLink, record.FrameLink, record.InterpreterLink, record.NamespaceLink, record.ViewLink, record.CStackLink, record.InternedLink}
)

// censusBlock is a slot as it was when a census began. The job may have freed it by the time that the census ends.
type censusBlock struct {
	source   record.Source
	resident int64
	serial   uint32
	// count is how many blocks a sample stands for, and shares splits a mapping.
	count  float64
	shares map[record.Source]int64
}

func (b *censusBlock) sources() map[record.Source]int64 {
	if len(b.shares) == 0 {
		return map[record.Source]int64{b.source: b.resident}
	}
	return b.shares
}

// ReadCensus reports whether the process has just gone on after a census's pause. Call it before the heap is read.
func (r *Reader) ReadCensus(p *Process) bool {
	request := p.census.request
	if request == nil || request.isTaken || p.Table == nil || !p.Table.CensusResumed() {
		return false
	}
	request.isTaken, request.takenAt = true, r.Tree.Now
	request.blocks = make([]censusBlock, len(p.heap.slots))
	for i, s := range p.heap.slots {
		request.blocks[i] = censusBlock{s.source, s.resident, s.Serial, s.blocksStoodFor(), maps.Clone(s.shares)}
	}
	if request.scope == probeipc.WholeHeap {
		r.liveSites(p, func(site *siteHistory, bytes int64, _ int) { site.shown = bytes })
		request.survivors = p.devices.survivors(r.Tree.Now)
	}
	if p.Table.Header.Census.IsSnapshot != 0 && p.census.snapshot == nil {
		r.noteSnapshot(p)
	} else {
		r.concludeCensus(p)
	}
	return true
}

// NoteDeathInPause records the pause of a process that has ended in one, in which it only seemed to stop growing.
func (r *Reader) NoteDeathInPause(p *Process) {
	if request := p.census.request; request != nil && !request.isTaken && p.Table.CensusBegun() {
		request.takenAt = r.Tree.Now
		r.concludeCensus(p)
	}
}

// concludeCensus writes the outcome of a census that is over, however it ended.
func (r *Reader) concludeCensus(p *Process) {
	request, result := p.census.request, &p.Table.Header.Census
	if request == nil {
		return
	}
	longest := r.Clock.Now().Sub(r.Tree.Started) // the table may be corrupt
	status, pause, beside := p.censusStatus(), min(p.Table.Pause(), longest), time.Duration(0)
	if result.IsSnapshot != 0 {
		beside = cmp.Or(time.Duration(min(result.WorkNanoseconds, uint64(longest))), clock.Seconds(r.Tree.Now-request.takenAt))
	}
	census := record.Census{
		Time: request.takenAt, Process: p.ID, Status: status, Objects: int64(result.Objects),
		Pause: pause.Round(time.Millisecond).Seconds(), Beside: beside.Round(time.Millisecond).Seconds(),
	}
	if status == record.Crashed || status == record.Stuck {
		census.Culprit = strings.ToValidUTF8(result.Culprit(), "\uFFFD")
	}
	if request.scope != probeipc.WholeHeap {
		if request.scope == probeipc.Earlier {
			r.concludeEarlier(p, &census)
		} else {
			r.concludeVariables(p, request, &census)
		}
		r.Out.Add(record.Line{Census: &census})
		return
	}
	r.census.paused, r.census.worked = r.census.paused+pause, r.census.worked+beside
	p.census.conclude(status, pause, beside, r.MaxPause)
	p.devices.search.lacksCensus = p.devices.search.lacksCensus && (status == record.Abandoned || request.takenAt < p.devices.search.listedAt)
	if status.HasResults() {
		if result.ArrowBytes >= 0 {
			census.Arrow = new(result.ArrowBytes)
		}
		links, labels, onDevices := p.Table.CensusResults()
		r.Stacks.WritePackages()
		r.translateCensus(request, &census, r.NewPathIndex(p, links), labels)
		r.continueObjectWatch(p, request, links, labels)
		if p.devices.search.growth > 0 {
			r.writeSurvivors(p, request.takenAt, request.survivors, onDevices, r.NewPathIndex(p, links))
		}
	} else {
		p.objectWatch.objects = nil // or it would ask again and again
	}
	r.Out.Add(record.Line{Census: &census})
}

func (p *Process) censusStatus() record.CensusStatus {
	result := &p.Table.Header.Census
	switch m := p.Maps.Find(result.FaultAddress); {
	case !p.Table.CensusServed():
		return record.Abandoned
	case result.Status == probeipc.Crashed && result.IsSnapshot != 0 && m != nil && m.Readable:
		p.census.hasHoles = true // as MADV_DONTFORK makes
		return record.Abandoned
	case result.Status == probeipc.Complete && p.Allocator != glibc:
		return record.PythonOnly // the census knows where a block ends by glibc's headers
	default:
		return cmp.Or(statuses[result.Status], record.Crashed)
	}
}

func (s *censusState) conclude(status record.CensusStatus, pause, beside, maxPause time.Duration) {
	s.request = nil
	if status == record.Abandoned {
		return // the growth is still unseen
	}
	// The next comes when the heap has doubled, or because this one ran out of time.
	s.unseen, s.needs, s.isCostly = 0, 2*(pause+beside), pause > costlyPause || beside > costlyWork
	if status.HasResults() {
		s.needs = min(s.needs, max(maxPause, pause+beside))
	}
	for _, site := range s.sites {
		site.seen = max(site.seen, site.shown)
	}
}

// PathIndex numbers the links of a census that some paths use.
type PathIndex struct {
	stacks  *stacks.Tree
	process *Process
	all     []probeipc.Link
	numbers map[uint32]int
	names   map[uint32]string
	Links   []record.Link
}

// NewPathIndex has no link yet.
func (r *Reader) NewPathIndex(p *Process, links []probeipc.Link) *PathIndex {
	return &PathIndex{stacks: r.Stacks, process: p, all: links, numbers: map[uint32]int{}, names: map[uint32]string{}}
}

func (b *PathIndex) name(offset uint32) string {
	if _, found := b.names[offset]; !found {
		b.names[offset] = strings.ToValidUTF8(b.process.Table.CensusText(offset), "\uFFFD")
	}
	return b.names[offset]
}

// Number adds one of the census's links, after those that lead to it.
func (b *PathIndex) Number(id uint32) int {
	if _, found := b.numbers[id]; found || id == 0 || int(id) >= len(b.all) || b.all[id].Parent >= id {
		return b.numbers[id]
	}
	link, p := b.all[id], b.process
	added := record.Link{
		Parent: b.Number(link.Parent), Kind: linkKinds[int(link.Kind)%len(linkKinds)], Length: int64(link.Length),
		Edge: b.name(link.Edge), Type: b.name(link.Type), Label: b.name(link.Label), Module: b.name(link.Module),
		Count: int(link.Count), Thread: p.Stack(link.Thread), ClosingEdge: b.name(link.ClosingEdge), IsFull: link.IsFull != 0,
	}
	b.stacks.Write(added.Thread)
	b.Links = append(b.Links, added)
	b.numbers[id] = len(b.Links)
	closer := b.Number(link.Closer)
	b.Links[b.numbers[id]-1].Closer = closer
	return b.numbers[id]
}

// ReachOf is a label's, as the recording has it.
func ReachOf(label probeipc.Label) record.Reach { return reaches[int(label.Reach)%len(reaches)] }

// blocksStoodFor is 0 for a mapping.
func (s *slot) blocksStoodFor() float64 {
	switch {
	case s.Kind == probeipc.Small && s.ObjectSize > 0:
		return float64(s.Weight) / float64(s.ObjectSize)
	case s.Kind == probeipc.Malloc && s.Size > 0:
		return float64(s.Weight) / float64(s.Size)
	default:
		return 0
	}
}

// translateCensus adds up the labelled blocks by source and path.
func (r *Reader) translateCensus(request *censusRequest, census *record.Census, paths *PathIndex, labels []probeipc.Label) {
	// Some blocks are left out, but it is the shares that matter.
	labels = slices.DeleteFunc(slices.Clone(labels), func(label probeipc.Label) bool { return !request.saw(label) || label.Bytes > largestBlock })
	inBuffers := map[uint32]float64{}
	for _, label := range labels {
		inBuffers[label.Slot] += float64(label.Bytes)
	}
	places := map[record.Held]int{}
	add := func(label probeipc.Label, source record.Source, bytes int64, count float64) {
		if bytes <= 0 || r.Stacks.InLibraryImport(source.Stack) {
			return
		}
		key := record.Held{Source: source, Reach: ReachOf(label), Link: paths.Number(label.Link)}
		place, found := places[key]
		if !found {
			place, places[key] = len(census.Held), len(census.Held)
			census.Held = append(census.Held, key)
			r.Stacks.Write(key.Stack)
			r.Stacks.Write(key.Thread)
		}
		held := &census.Held[place]
		held.Bytes, held.Blocks, held.Hops = held.Bytes+bytes, held.Blocks+int64(math.Round(count)), max(held.Hops, int(label.Hops))
	}
	for _, label := range labels {
		s := &request.blocks[label.Slot]
		if len(s.shares) == 0 && inBuffers[label.Slot] == 0 {
			add(label, s.source, s.resident, s.count)
			continue
		}
		// A pool's own label has what its buffers leave.
		whole := max(float64(s.resident), inBuffers[label.Slot])
		part := cmp.Or(float64(label.Bytes), whole-inBuffers[label.Slot]) / whole
		for source, bytes := range s.sources() {
			add(label, source, int64(part*float64(bytes)), 0)
		}
	}
	census.Links = paths.Links
}

func (r *Reader) requestIfQueued(p *Process) {
	if p.census.isQueued && p.census.request == nil && p.census.snapshot == nil {
		p.census.isQueued = false
		r.request(p, r.newRequest(p, r.MaxPause))
	}
}

// RequestCensus asks a process for a census, whatever the budget says.
func (r *Reader) RequestCensus(p *Process) {
	if p.HasCensus && p.Table != nil && r.MaxPause > 0 {
		p.census.isQueued = true
		r.requestIfQueued(p)
	}
}

// AwaitsCensus reports whether a process has yet to finish the census that it was asked for.
func (r *Reader) AwaitsCensus(p *Process) bool {
	r.requestIfQueued(p)
	return p.census.request != nil || p.census.isQueued
}

// CensusIsBusy is true while a snapshot runs, and for a moment after each request.
func (r *Reader) CensusIsBusy() bool {
	return r.HasSnapshots() || r.Tree.Now-r.census.requestedAt < requestPatience
}
