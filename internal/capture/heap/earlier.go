package heap

import (
	"slices"

	"whymem/internal/analysis/trend"
	"whymem/internal/capture/probeipc"
	"whymem/internal/record"
	"whymem/internal/units"
)

// A path that holds less is within the error of the sampling.
const smallestEarlierHolding = 1 * units.MiB

// noteEarlier takes all that a process has when the probe enters it for an account of its own.
func (r *Reader) noteEarlier(p *Process) {
	p.ReadStatus()
	r.ReadMaps(p)
	p.Earlier = max(p.unaccounted(), 1)
	heaps, _ := p.heaps()
	p.earlierHeaps = heaps.size()
}

// askWhoHeldEarlier asks one of the largest processes for a census of what it had before the probe, once for the job.
func (r *Reader) askWhoHeldEarlier() bool {
	if r.census.knowsEarlier || r.MaxPause == 0 || !r.Tree.IsAttached {
		return false
	}
	var largest int64
	for _, p := range r.Processes {
		largest = max(largest, p.Status.Anon)
	}
	at := slices.IndexFunc(r.Processes, func(p *Process) bool {
		return p.Earlier > 0 && p.Status.Anon >= max(largest/2, trend.SmallestFinding) && p.HasCensus && p.heap.changed && p.census.request == nil
	})
	if at < 0 {
		return false
	}
	p := r.Processes[at]
	request := &censusRequest{mayFork: r.mayFork(p), scope: probeipc.Earlier}
	request.bounds, r.census.knowsEarlier = r.boundsFor(p, r.MaxPause, request), true
	r.request(p, request)
	return true
}

func (r *Reader) concludeEarlier(p *Process, census *record.Census) {
	p.census.request, census.IsOfEarlier = nil, true
	if !census.Status.HasResults() {
		return
	}
	links, labels, _ := p.Table.CensusResults()
	paths := r.NewPathIndex(p, links)
	for _, label := range labels {
		if label.Bytes >= smallestEarlierHolding && label.Bytes <= largestBlock {
			census.Earlier = append(census.Earlier, record.Held{Reach: ReachOf(label), Link: paths.Number(label.Link), Bytes: int64(label.Bytes)})
		}
	}
	census.Links = paths.Links
}
