package diagnose

import (
	"slices"

	"whymem/internal/limit"
	"whymem/internal/record"
)

// Rank is one task of a job.
type Rank struct {
	Rank        int      `json:"rank"`
	Host        string   `json:"host"`
	Verdict     Verdict  `json:"verdict"`
	GrowthBytes int64    `json:"growth_bytes"`
	PeakBytes   int64    `json:"peak_bytes"`
	Causes      []string `json:"causes"`
	// Site is the line of its largest finding, or "".
	Site string `json:"site"`
	End  Ending `json:"end"`
	// LastSeen is in Unix seconds by its host's clock, and HeadroomBytes what was left of its nearest limit then.
	LastSeen      float64 `json:"last_seen"`
	HeadroomBytes *int64  `json:"headroom_bytes,omitempty"`
	Recording     string  `json:"recording,omitempty"`
}

// RankGroup is ranks that behave alike.
type RankGroup struct {
	Ranks []int `json:"ranks"`
	// Label is "ranks 0-2, 5", and Summary what they have in common.
	Label   string `json:"label"`
	Summary string `json:"summary"`
}

// Node is the ranks that share one host's limit.
type Node struct {
	Host  string      `json:"host"`
	Ranks []int       `json:"ranks"`
	Limit limit.Limit `json:"limit"`
	// UsedBytes is the peak of their sum, as the limit counts.
	UsedBytes int64 `json:"used_bytes"`
}

// Load is a job's use of one limit that can kill it.
type Load struct {
	limit.Limit
	// Used has the peaks of equal times, and every sample of the last seconds.
	Used []Point
	// Headroom is what was left in the job's last moments, after what others had taken where that is known.
	Headroom int64
}

func (a *analysis) describeRank() {
	r := a.report
	task, _ := record.TaskOf(a.Header.Environment)
	rank := Rank{
		Rank: task.Rank, Host: a.Header.Host, Verdict: r.Verdict, GrowthBytes: r.GrowthBytes, PeakBytes: r.PeakBytes, End: r.Job.End,
		LastSeen: float64(a.Header.Started.UnixMilli())/1000 + a.Duration(), Causes: []string{},
	}
	for _, finding := range r.Findings {
		if !slices.Contains(rank.Causes, finding.Cause) {
			rank.Causes = append(rank.Causes, finding.Cause)
		}
	}
	if len(r.Findings) > 0 && len(r.Findings[0].Sites) > 0 {
		rank.Site = r.Findings[0].Sites[0].String()
	}
	for _, applied := range a.Header.Limits {
		if applied.CanKill() && len(a.Times) > 0 {
			load := a.loadOn(applied)
			if r.Loads = append(r.Loads, load); rank.HeadroomBytes == nil || load.Headroom < *rank.HeadroomBytes {
				rank.HeadroomBytes = &load.Headroom
			}
		}
	}
	r.Ranks, r.RankGroups, r.Nodes, r.MissingRanks, r.LeadRanks = []Rank{rank}, []RankGroup{}, []Node{}, []int{}, []int{}
}

func (a *analysis) loadOn(applied limit.Limit) Load {
	load, usage := Load{Limit: applied, Headroom: applied.Bytes}, a.usage(applied)
	recent := lastMoments(a.Ledger, a.death.victim)
	for i, time := range a.Times {
		if point := (Point{time, int64(usage[i])}); i < recent {
			load.Used = withPoint(load.Used, point, a.Duration())
		} else {
			load.Used = append(load.Used, point)
			load.Headroom = min(load.Headroom, max(int64(headroomOf(a.Ledger, applied, usage, i)), 0))
		}
	}
	return load
}

// Brief returns the report without what holds on to its recording, so that a thousand fit in memory.
func (r *Report) Brief() *Report {
	brief := *r
	brief.course, brief.Timeline, brief.Footprint, brief.Libraries = nil, nil, nil, nil
	return &brief
}
