package heap

import (
	"time"

	"whymem/internal/analysis/trend"
	"whymem/internal/capture/probeipc"
	"whymem/internal/record"
	"whymem/internal/sys/clock"
	"whymem/internal/units"
)

const (
	// A census is taken once live memory has grown by trend.SmallestFinding that no census has seen. A site counts as
	// seen until it has doubled. After a census that took longer than these, it must grow fourfold, which saves budget
	// for a site that starts to grow later.
	costlyPause, costlyWork = 200 * time.Millisecond, time.Second
	// A site that reached fewer new highs than this was loaded, and is not growing.
	minNewHighs = 4
	// A site that falls under this part of its maximum holds temporaries, which reach new highs by chance, and starts anew.
	emptiedBelow = 8
	// Garbage can come and go too fast to reach new highs. It shows as many blocks of one site, again and again, in a
	// process whose collector frees much at a time.
	minPileUps        = 12
	minBlocksInPileUp = 3
	// A site under this size may be one of many stacks that grow together, each too seldom to reach new highs.
	smallSite = 2 * units.MiB
	// Of many workers that each grow a little, one is asked once it has about two samples to show.
	smallestUnseen = 512 * units.KiB
	// All pauses together take at most this long, plus this share of the run.
	pauseAllowance = 2 * time.Second
	pauseShare     = 0.005
	// Likewise for the CPU time of all snapshots.
	workAllowance = 20 * time.Second
	workShare     = 0.01
	// One census may take ten times what the densest heap needs, beyond which it must be in an endless loop.
	baseWork, workPerGiB = 30 * time.Second, time.Minute
	// With less time than this a census of any real job would only give up.
	shortestPause = 20 * time.Millisecond
	// The census's scratch memory may take one part in so many of what is left before the limit.
	scratchShare = 2
	// A request that is this many seconds old no longer holds back the other processes.
	requestPatience = 1.0
)

// censusPlan is the budget of the whole job.
type censusPlan struct {
	paused, worked, onVariables time.Duration
	requestedAt                 float64
	knowsEarlier                bool
	// snapshots are the processes that have one, even after their own end.
	snapshots []*Process
}

type siteHistory struct {
	last, highest int64
	// seen is the most that a census has seen, and shown what the one that is under way will.
	seen, shown       int64
	newHighs, pileUps int
	reading           int // the last at which it was live
}

// censusState is one process's part in it.
type censusState struct {
	sites map[record.Source]*siteHistory
	// whole is the sum of all sites, and small of the small ones. The first may stay below a load that has been freed.
	whole, small siteHistory
	unseen       int64
	// request is nil unless a census has been asked for whose outcome is not known yet.
	request  *censusRequest
	snapshot *snapshot // nil while there is none
	// hasHoles is set once a snapshot has lacked memory that the census needed.
	hasHoles bool
	// isQueued is set while a notebook waits for a census that is newer than the one under way.
	isQueued bool
	isCostly bool
	// collectedInBulk is the part of the probe's count of collected bytes that went in large steps.
	collected, collectedInBulk uint64
	readings                   int
	// needs is the pause that a census without a snapshot must be allowed, to have a chance of finishing.
	needs time.Duration
}

func (h *siteHistory) observe(reading int, bytes int64, blocks int) {
	if h.reading < reading-1 || bytes < h.highest/emptiedBelow {
		h.newHighs = 0
	}
	if bytes > h.highest+h.highest/100 {
		h.highest = bytes
		h.newHighs++
	}
	if blocks >= minBlocksInPileUp && bytes >= max(h.last+smallSite, trend.SmallestFinding/2) {
		h.pileUps++
	}
	h.last, h.reading = bytes, reading
}

func (s *censusState) grows(site *siteHistory) bool {
	return site.newHighs >= minNewHighs || (site.pileUps >= minPileUps && s.collectedInBulk >= trend.SmallestFinding)
}

// liveSites visits what a census could explain. Small objects that went unsampled count as one more site.
func (r *Reader) liveSites(p *Process, visit func(site *siteHistory, bytes int64, blocks int)) {
	state := &p.census
	if state.sites == nil {
		state.sites = map[record.Source]*siteHistory{}
	}
	site := func(source record.Source, bytes int64) {
		if state.sites[source] == nil {
			state.sites[source] = &siteHistory{}
		}
		visit(state.sites[source], bytes, p.heap.blocks[source])
	}
	for source, amount := range p.heap.amounts {
		isLive := source.Kind == record.Malloc || source.Kind == record.Small || source.Kind == record.Mapped
		if isLive && !r.Stacks.InLibraryImport(source.Stack) && !r.Stacks.IsSingle(source.Stack) {
			site(source, amount.Bytes)
		}
	}
	site(record.Source{}, int64(p.arenas.share*float64(p.heap.arenas))-p.heap.small)
}

func (r *Reader) countUnseen(p *Process) {
	var whole, inSmall, large, small int64
	state, collected := &p.census, p.Table.Header.Collected
	if collected-state.collected >= smallSite {
		state.collectedInBulk, r.LastGarbageAt = state.collectedInBulk+collected-state.collected, r.Tree.Now
	}
	state.collected, state.readings = collected, state.readings+1
	factor := int64(2)
	if state.isCostly {
		factor = 4
	}
	r.liveSites(p, func(site *siteHistory, bytes int64, blocks int) {
		site.observe(state.readings, bytes, blocks)
		whole += bytes
		if unseen := max(bytes-factor*site.seen, 0); bytes < smallSite {
			inSmall, small = inSmall+bytes, small+unseen
		} else if state.grows(site) {
			large += unseen
		}
	})
	state.whole.observe(state.readings, whole, 0)
	state.small.observe(state.readings, inSmall, 0)
	state.unseen = large
	if state.grows(&state.whole) || state.grows(&state.small) {
		state.unseen += small
	}
}

// PlanCensus asks the process with the most unseen growth for a census, once the whole job has enough of it.
func (r *Reader) PlanCensus() {
	var chosen *Process
	var unseen int64
	isBusy := len(r.census.snapshots) > 0 || r.askWhoHeldEarlier()
	for _, p := range r.Processes {
		if !p.HasCensus || p.Table == nil || r.MaxPause == 0 {
			continue
		}
		if p.census.request != nil {
			r.renewBounds(p)
			isBusy = isBusy || r.Tree.Now-r.census.requestedAt < requestPatience
			if p.heap.changed && !p.heap.importing && p.census.request.scope != probeipc.WholeHeap {
				r.countUnseen(p)
			}
			continue
		}
		if p.heap.changed && !p.heap.importing {
			r.countUnseen(p)
		}
		if p.devices.search.wantsCensus(r.Tree.Now) || p.objectWatch.wantsCensus() {
			p.census.unseen = max(p.census.unseen, trend.SmallestFinding)
		}
		unseen += p.census.unseen
		// Only a process that allocates will notice the request.
		if (p.heap.changed || p.devices.changed) && (chosen == nil || p.census.unseen > chosen.census.unseen) {
			chosen = p
		}
	}
	if isBusy || chosen == nil || unseen < trend.SmallestFinding || chosen.census.unseen < smallestUnseen {
		return
	}
	pause := min(r.MaxPause, max(pauseAllowance, r.MaxPause)+clock.Seconds(r.Tree.Now*pauseShare)-r.census.paused)
	if pause < min(shortestPause, r.MaxPause) || r.census.worked > workAllowance+clock.Seconds(r.Tree.Now*workShare) {
		return
	}
	if request := r.newRequest(chosen, pause); request.bounds.AllowsSnapshot || pause >= chosen.census.needs {
		r.request(chosen, request)
	}
}

// censusRequest is a census from the asking to its outcome.
type censusRequest struct {
	bounds  probeipc.CensusBounds
	mayFork bool
	scope   probeipc.Scope
	plan    *variablesPlan // nil for the whole heap
	// The other fields are set once the job has gone on.
	isTaken   bool
	takenAt   float64
	blocks    []censusBlock
	survivors []liveTensor
}

// saw is false of a block that came or went between the last tick and the census.
func (c *censusRequest) saw(label probeipc.Label) bool {
	return int(label.Slot) < len(c.blocks) && c.blocks[label.Slot].serial == label.Serial
}

func (r *Reader) newRequest(p *Process, pause time.Duration) *censusRequest {
	request := &censusRequest{mayFork: r.mayFork(p)}
	request.bounds = r.boundsFor(p, pause, request)
	return request
}

func (r *Reader) boundsFor(p *Process, pause time.Duration, request *censusRequest) probeipc.CensusBounds {
	return probeipc.CensusBounds{
		Pause: pause, Work: baseWork + perGiB(workPerGiB, p.Status.Anon+p.Status.Swap), Scratch: max(r.Headroom/scratchShare, 0),
		Scope: request.scope, AllowsSnapshot: request.mayFork && perGiB(forkPerGiB, p.Status.Anon)+forkSetUp <= pause && r.hasRoomForSnapshot(p),
	}
}

func perGiB(cost time.Duration, bytes int64) time.Duration {
	return time.Duration(float64(cost) * float64(bytes) / units.GiB)
}

func (r *Reader) request(p *Process, request *censusRequest) {
	p.Table.RequestCensus(request.bounds)
	p.copyStacks()
	p.census.request, r.census.requestedAt = request, r.Tree.Now
}

// renewBounds keeps a request current, since an idle process may take it up hours later.
func (r *Reader) renewBounds(p *Process) {
	if request := p.census.request; !p.Table.CensusBegun() {
		request.bounds = r.boundsFor(p, request.bounds.Pause, request)
		p.Table.BoundCensus(request.bounds)
	}
}
