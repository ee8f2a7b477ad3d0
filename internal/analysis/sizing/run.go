// Package sizing says how much memory to request for a job. Observe reduces a recording to a Run, and Size is a pure
// function of runs: a fixed part, a cost for each worker, and growth with time.
package sizing

import (
	"cmp"
	"slices"

	"whymem/internal/limit"
)

// measures are the ways in which a run is counted. PSS is real use, as in a report's peak.
var measures = []limit.Measure{limit.PSS, limit.Unreclaimable, limit.SummedRSS, limit.Anonymous, limit.TmpfsFiles}

// Run is what one node held in one run of a job. Sizes are bytes.
type Run struct {
	// Name is its recording, or the first of its ranks'.
	Name, Host string
	Command    []string
	Seconds    float64
	// Ranks is how many recordings it sums, and Processes the most that ran at once in them.
	Ranks, Processes int
	// Workers is how many each of Parents processes ran at once, and StartedAt the line that started them.
	Workers, Parents int
	StartedAt        string
	// IsLone is set if the one worker may as well be a program that the job called.
	IsLone  bool
	Demands map[limit.Measure]Demand
	// Code is the resident part of programs and libraries.
	Code   float64
	Limits []limit.Limit
	// Unfinished says why the peak is only a lower bound, or is "". IsBroken is set if the job died or failed, so
	// that its peak says little of what its workers cost.
	Unfinished string
	IsBroken   bool
	// FatalLimit is the limit that ended it, or nil.
	FatalLimit *limit.Limit
	// UnconfirmedRate is growth in bytes a second that the report took for no leak, but that had not stopped.
	UnconfirmedRate float64
	// HasReusableGrowth is set if slack or garbage was growing, which is not carried on.
	HasReusableGrowth bool
	// Unsized names mapped files that were still being read, and whose size is not known.
	Unsized []string
	Remarks []string
	GPUs    []GPU
	// Batch is the size that the user gave for it, or 0.
	Batch  int
	OnHost Footprint
}

// Demand is a run's memory by one measure.
type Demand struct {
	// Busy is the peak while workers ran, or the whole run's if it had none. Idle is the peak at other times.
	Busy, Idle float64
	// Worker is what one more worker for each parent would add, going by the accounts of those that ran.
	Worker  Range
	Growths []Growth
}

// Growth is memory that was still rising when the run ended.
type Growth struct {
	// PerSecond is the whole run's. Seen is how much it had risen, and Room how much more it can: +Inf for a leak.
	PerSecond, Room Range
	Seen            float64
	// IsUnsettled is set if it slows, and the run does not show where it ends.
	IsUnsettled bool
	// InWorkers is set if each worker has its own.
	InWorkers bool
}

// GPU is the job's memory on one device.
type GPU struct {
	Name        string `json:"name"`
	PeakBytes   *int64 `json:"peak_bytes"`
	TotalBytes  *int64 `json:"total_bytes"`
	GrowthBytes int64  `json:"growth_bytes"`
	RanOut      bool   `json:"ran_out"`
	// Footprint is nil without torch's figures. OthersBytes is what was not the job's.
	Footprint   *Footprint `json:"-"`
	OthersBytes int64      `json:"-"`
}

// Nodes sums the ranks of one job that share a host, as if their peaks came together.
func Nodes(ranks []Run) []Run {
	var nodes []Run
	for _, rank := range ranks {
		if at := slices.IndexFunc(nodes, func(node Run) bool { return node.Host == rank.Host }); at >= 0 {
			nodes[at] = nodes[at].with(rank)
		} else {
			nodes = append(nodes, rank)
		}
	}
	return nodes
}

func (r Run) with(rank Run) Run {
	demands := map[limit.Measure]Demand{}
	for _, counts := range measures {
		a, b := r.Demands[counts], rank.Demands[counts]
		demands[counts] = Demand{a.Busy + b.Busy, a.Idle + b.Idle, a.Worker.plus(b.Worker), slices.Concat(a.Growths, b.Growths)}
	}
	r.Demands, r.Seconds, r.Code = demands, max(r.Seconds, rank.Seconds), max(r.Code, rank.Code)
	r.Ranks, r.Processes, r.Parents = r.Ranks+rank.Ranks, r.Processes+rank.Processes, r.Parents+rank.Parents
	if rank.Workers > r.Workers {
		r.Workers, r.StartedAt, r.IsLone = rank.Workers, rank.StartedAt, rank.IsLone
	}
	r.Unfinished, r.IsBroken, r.UnconfirmedRate = cmp.Or(r.Unfinished, rank.Unfinished), r.IsBroken || rank.IsBroken, r.UnconfirmedRate+rank.UnconfirmedRate
	r.OnHost.Fixed, r.OnHost.Grows = r.OnHost.Fixed+rank.OnHost.Fixed, r.OnHost.Grows || rank.OnHost.Grows
	r.HasReusableGrowth = r.HasReusableGrowth || rank.HasReusableGrowth
	r.Unsized, r.Remarks = slices.Concat(r.Unsized, rank.Unsized), slices.Concat(r.Remarks, rank.Remarks)
	r.GPUs, r.FatalLimit = slices.Concat(r.GPUs, rank.GPUs), cmp.Or(r.FatalLimit, rank.FatalLimit)
	return r
}
