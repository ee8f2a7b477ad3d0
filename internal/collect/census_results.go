package collect

import (
	"time"

	"whymem/internal/record"
	"whymem/internal/table"
)

var (
	statuses  = []record.CensusStatus{record.Complete, record.PythonOnly, record.OutOfTime, record.OutOfMemory}
	reaches   = []record.Reach{record.Unreached, record.Rooted, record.External, record.Garbage}
	linkKinds = []record.LinkKind{"", record.ModuleLink, record.FrameLink, record.InterpreterLink, record.NamespaceLink, record.ViewLink}
)

// readCensus writes the results of a census that has just been taken, if there is one.
func (c *Collector) readCensus(p *process) bool {
	if !p.census.waiting || p.table == nil || !p.table.CensusServed() {
		return false
	}
	result := p.table.Header.Census
	pause := time.Duration(min(result.PauseNanoseconds, uint64(time.Since(c.started)))) // the table may be corrupt
	p.census.waiting, p.census.unseen = false, 0
	p.census.needs = pause
	c.census.paused += pause
	c.liveSites(p, func(site *siteHistory, bytes int64, _ int) { site.seen = max(site.seen, bytes) })

	census := record.Census{
		Time: c.now, Process: p.ID, Status: statuses[int(result.Status)%len(statuses)],
		Objects: int64(result.Objects), Pause: pause.Round(time.Millisecond).Seconds(),
	}
	switch {
	case census.Status == record.OutOfTime:
		p.census.needs = 2 * pause
	case census.Status == record.Complete && p.Allocator != glibc:
		census.Status = record.PythonOnly // the census knows where a block ends by glibc's headers
	}
	if result.ArrowBytes >= 0 {
		census.Arrow = &result.ArrowBytes
	}
	links, labels := p.table.CensusResults()
	c.translateCensus(p, &census, c.newPathBook(p, links), labels)
	c.Out.Add(record.Line{Census: &census})
	if p.torch.watch.wantsCensus() && len(labels) > 0 {
		c.writeSurvivors(p, labels, c.newPathBook(p, links))
	}
	return true
}

// pathBook numbers the links of a census that some paths use.
type pathBook struct {
	stacks  *stacks
	process *process
	all     []table.Link
	numbers map[uint32]int
	links   []record.Link
}

func (c *Collector) newPathBook(p *process, links []table.Link) *pathBook {
	return &pathBook{stacks: c.stacks, process: p, all: links, numbers: map[uint32]int{}}
}

func (b *pathBook) number(id uint32) int {
	if _, found := b.numbers[id]; found || id == 0 || int(id) >= len(b.all) || b.all[id].Parent >= id {
		return b.numbers[id]
	}
	link, p := b.all[id], b.process
	added := record.Link{
		Parent: b.number(link.Parent), Kind: linkKinds[int(link.Kind)%len(linkKinds)], Length: int64(link.Length),
		Edge: p.text(link.Edge, false), Type: p.text(link.Type, false), Label: p.text(link.Label, false),
		Count: int(link.Count), Thread: b.stacks.of(p, link.Thread), ClosingEdge: p.text(link.ClosingEdge, false),
	}
	b.stacks.write(added.Thread)
	b.links = append(b.links, added)
	b.numbers[id] = len(b.links)
	closer := b.number(link.Closer)
	b.links[b.numbers[id]-1].Closer = closer
	return b.numbers[id]
}

func reachOf(label table.Label) record.Reach { return reaches[int(label.Reach)%len(reaches)] }

// translateCensus adds up the labelled blocks by source and path.
func (c *Collector) translateCensus(p *process, census *record.Census, paths *pathBook, labels []table.Label) {
	places := map[record.Held]int{}
	for _, label := range labels {
		if int(label.Slot) >= len(p.heap.slots) {
			continue
		}
		// Blocks that came or went since the last tick are left out: it is their shares that matter.
		s := &p.heap.slots[label.Slot]
		if s.Serial != label.Serial || s.resident == 0 || c.stacks.inLibraryImport(s.source.Stack) {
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
