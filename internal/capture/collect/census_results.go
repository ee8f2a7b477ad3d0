package collect

import (
	"cmp"
	"strings"
	"time"

	"whymem/internal/capture/probeipc"
	"whymem/internal/record"
)

var (
	statuses = map[probeipc.CensusStatus]record.CensusStatus{
		probeipc.Complete: record.Complete, probeipc.PythonOnly: record.PythonOnly, probeipc.OutOfTime: record.OutOfTime,
		probeipc.OutOfMemory: record.OutOfMemory, probeipc.Crashed: record.Crashed, probeipc.Stuck: record.Stuck, probeipc.NotStarted: record.NotStarted,
	}
	reaches   = []record.Reach{record.Unreached, record.Rooted, record.External, record.Garbage}
	linkKinds = []record.LinkKind{"", record.ModuleLink, record.FrameLink, record.InterpreterLink, record.NamespaceLink, record.ViewLink, record.CStackLink}
)

// censusBlock is a slot as it was when a census began. The job may have freed it by the time that the census ends.
type censusBlock struct {
	source   record.Source
	resident int64
	serial   uint32
}

// readCensus reports whether the process has just gone on after a census's pause. Call it before the heap is read.
func (c *Collector) readCensus(p *process) bool {
	request := p.census.request
	if request == nil || request.isTaken || p.table == nil || !p.table.CensusResumed() {
		return false
	}
	request.isTaken, request.takenAt = true, c.now
	request.blocks = make([]censusBlock, len(p.heap.slots))
	for i, s := range p.heap.slots {
		request.blocks[i] = censusBlock{s.source, s.resident, s.Serial}
	}
	c.liveSites(p, func(site *siteHistory, bytes int64, _ int) { site.shown = bytes })
	if p.table.Header.Census.IsSnapshot != 0 && p.census.snapshot == nil {
		c.noteSnapshot(p)
	} else {
		c.concludeCensus(p)
	}
	return true
}

// noteDeathInPause records the pause of a process that has ended in one, in which it only seemed to stop growing.
func (c *Collector) noteDeathInPause(p *process) {
	if request := p.census.request; request != nil && !request.isTaken && p.table.CensusBegun() {
		request.takenAt = c.now
		c.concludeCensus(p)
	}
}

// concludeCensus writes the outcome of a census that is over, however it ended.
func (c *Collector) concludeCensus(p *process) {
	request, result := p.census.request, &p.table.Header.Census
	if request == nil {
		return
	}
	longest := c.Clock.Now().Sub(c.started) // the table may be corrupt
	status, pause, beside := p.censusStatus(), min(p.table.Pause(), longest), time.Duration(0)
	if result.IsSnapshot != 0 {
		beside = cmp.Or(time.Duration(min(result.WorkNanoseconds, uint64(longest))), seconds(c.now-request.takenAt))
	}
	c.census.paused, c.census.worked = c.census.paused+pause, c.census.worked+beside
	p.census.conclude(status, pause, beside, c.MaxPause)

	census := record.Census{
		Time: request.takenAt, Process: p.ID, Status: status, Objects: int64(result.Objects),
		Pause: pause.Round(time.Millisecond).Seconds(), Beside: beside.Round(time.Millisecond).Seconds(),
	}
	if status == record.Crashed || status == record.Stuck {
		census.Culprit = strings.ToValidUTF8(result.Culprit(), "\uFFFD")
	}
	if status.HasResults() {
		if result.ArrowBytes >= 0 {
			census.Arrow = new(result.ArrowBytes)
		}
		links, labels := p.table.CensusResults()
		c.translateCensus(request.blocks, &census, c.newPathBook(p, links), labels)
		if p.torch.watch.wantsCensus() && len(labels) > 0 {
			c.writeSurvivors(p, labels, c.newPathBook(p, links))
		}
	}
	c.Out.Add(record.Line{Census: &census})
}

func (p *process) censusStatus() record.CensusStatus {
	result := &p.table.Header.Census
	switch m := p.maps.Find(result.FaultAddress); {
	case !p.table.CensusServed():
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

// pathBook numbers the links of a census that some paths use.
type pathBook struct {
	stacks  *stacks
	process *process
	all     []probeipc.Link
	numbers map[uint32]int
	names   map[uint32]string
	links   []record.Link
}

func (c *Collector) newPathBook(p *process, links []probeipc.Link) *pathBook {
	return &pathBook{stacks: c.stacks, process: p, all: links, numbers: map[uint32]int{}, names: map[uint32]string{}}
}

func (b *pathBook) name(offset uint32) string {
	if _, found := b.names[offset]; !found {
		b.names[offset] = strings.ToValidUTF8(b.process.table.CensusText(offset), "\uFFFD")
	}
	return b.names[offset]
}

func (b *pathBook) number(id uint32) int {
	if _, found := b.numbers[id]; found || id == 0 || int(id) >= len(b.all) || b.all[id].Parent >= id {
		return b.numbers[id]
	}
	link, p := b.all[id], b.process
	added := record.Link{
		Parent: b.number(link.Parent), Kind: linkKinds[int(link.Kind)%len(linkKinds)], Length: int64(link.Length),
		Edge: b.name(link.Edge), Type: b.name(link.Type), Label: b.name(link.Label),
		Count: int(link.Count), Thread: b.stacks.of(p, link.Thread), ClosingEdge: b.name(link.ClosingEdge),
	}
	b.stacks.write(added.Thread)
	b.links = append(b.links, added)
	b.numbers[id] = len(b.links)
	closer := b.number(link.Closer)
	b.links[b.numbers[id]-1].Closer = closer
	return b.numbers[id]
}

func reachOf(label probeipc.Label) record.Reach { return reaches[int(label.Reach)%len(reaches)] }

// translateCensus adds up the labelled blocks by source and path.
func (c *Collector) translateCensus(blocks []censusBlock, census *record.Census, paths *pathBook, labels []probeipc.Label) {
	places := map[record.Held]int{}
	for _, label := range labels {
		if int(label.Slot) >= len(blocks) {
			continue
		}
		// Blocks that came or went between the last tick and the census are left out: it is their shares that matter.
		s := &blocks[label.Slot]
		if s.serial != label.Serial || s.resident == 0 || c.stacks.inLibraryImport(s.source.Stack) {
			continue
		}
		key := record.Held{Source: s.source, Reach: reachOf(label), Link: paths.number(label.Link)}
		place, found := places[key]
		if !found {
			place, places[key] = len(census.Held), len(census.Held)
			census.Held = append(census.Held, key)
			c.stacks.write(key.Stack)
			c.stacks.write(key.Thread)
		}
		held := &census.Held[place]
		held.Bytes, held.Hops = held.Bytes+s.resident, max(held.Hops, int(label.Hops))
	}
	census.Links = paths.links
}
