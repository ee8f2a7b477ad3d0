package heap

import (
	"slices"
	"strings"

	"whymem/internal/analysis/trend"
	"whymem/internal/capture/probeipc"
	"whymem/internal/record"
	"whymem/internal/sys/clock"
)

// When a census finds leaked objects, the probe watches which calls raise the reference counts of new ones. The next
// census then says which of those have leaked too.

const (
	// A watch slows the main thread's calls, so it is brief. A slow leak gets longer ones, each this many times the last.
	firstObjectWatch, objectWatchGrowth = 1.0, 3
	watchesPerProcess                   = 3
	// maxObjectWatches bounds the lines of a recording, which downsampling never drops.
	maxObjectWatches = 16
	// Fewer objects than this are a library's own state.
	fewestLeaked = 3
)

type watchPhase int

const (
	idle watchPhase = iota
	recording
	awaitingCensus
)

type objectWatch struct {
	phase         watchPhase
	until, length float64
	tries         int
	typeName      string
	objects       []probeipc.Watched
}

// wantsCensus is true once a watch is over, if any of its objects is alive.
func (w *objectWatch) wantsCensus() bool { return w.phase == awaitingCensus && len(w.objects) > 0 }

func (r *Reader) followObjectWatch(p *Process) {
	w := &p.objectWatch
	if w.phase != recording || r.Tree.Now < w.until {
		return
	}
	w.phase = awaitingCensus
	w.objects = slices.DeleteFunc(p.Table.WatchedObjects(), func(o probeipc.Watched) bool {
		return o.FirstCount == 0 || int(o.Rises) > len(o.Rise) || p.heap.live(o.Slot, o.Serial) == nil
	})
}

// continueObjectWatch records a watch that a census has waited for, and begins one if there is still need.
func (r *Reader) continueObjectWatch(p *Process, request *censusRequest, links []probeipc.Link, labels []probeipc.Label) {
	w := &p.objectWatch
	leaked := slices.DeleteFunc(slices.Clone(labels), func(label probeipc.Label) bool {
		return ReachOf(label) != record.External || label.Link == 0 || int(label.Link) >= len(links) || !request.saw(label)
	})
	if w.phase == awaitingCensus && request.takenAt >= w.until {
		w.phase = idle
		if watch := r.leakedObjects(p, links, leaked); len(watch.Objects) >= record.FewestWatched {
			r.Out.Add(record.Line{Watch: &watch})
			w.tries, r.objectWatches = watchesPerProcess, r.objectWatches+1
		}
	}
	if w.phase != idle || w.tries >= watchesPerProcess || r.objectWatches >= maxObjectWatches {
		return
	}
	if root, found := largestLeak(request, links, leaked); found {
		length := max(firstObjectWatch, objectWatchGrowth*w.length)
		*w = objectWatch{
			phase: recording, until: r.Tree.Now + length, length: length, tries: w.tries + 1,
			typeName: strings.ToValidUTF8(p.Table.CensusText(root.Type), "\uFFFD"),
		}
		p.Table.WatchObjects(root, clock.Seconds(length))
	}
}

// largestLeak returns the first link of the paths that keep most. A cycle needs no watch, since it names its culprit.
func largestLeak(request *censusRequest, links []probeipc.Link, leaked []probeipc.Label) (root probeipc.Link, found bool) {
	bytes, most := map[uint32]int64{}, int64(trend.SmallestFinding/2)
	for _, label := range leaked {
		id := label.Link
		for links[id].Parent != 0 && links[id].Parent < id {
			id = links[id].Parent
		}
		bytes[id] += request.blocks[label.Slot].resident
		if link := links[id]; bytes[id] > most && link.Count >= fewestLeaked && link.Closer == 0 && link.Kind == 0 && link.TypeSize > 0 {
			root, found, most = link, true, bytes[id]
		}
	}
	return root, found
}

func (r *Reader) leakedObjects(p *Process, links []probeipc.Link, leaked []probeipc.Label) record.Watch {
	watch := record.Watch{Type: p.objectWatch.typeName}
	for _, o := range p.objectWatch.objects {
		block := p.heap.live(o.Slot, o.Serial)
		if block == nil || !slices.ContainsFunc(leaked, func(label probeipc.Label) bool { return label.Serial == o.Serial && links[label.Link].Parent == 0 }) {
			continue
		}
		object := record.WatchedObject{Stack: block.source.Stack, FirstCount: int(o.FirstCount), HighestCount: int(o.HighestCount)}
		r.Stacks.Write(object.Stack)
		for _, rise := range o.Rise[:o.Rises] {
			call := p.Stack(rise.Call)
			r.Stacks.Write(call)
			object.Rises = append(object.Rises, record.Rise{
				Call: call, Function: strings.ToValidUTF8(p.Table.Text(rise.Name), "\uFFFD"), Before: int(rise.Before), After: int(rise.After),
			})
		}
		watch.Objects = append(watch.Objects, object)
	}
	return watch
}
