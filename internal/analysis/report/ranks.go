package report

import "whymem/internal/limit"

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
	// Members are in order of their peaks.
	Members []Rank `json:"-"`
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

// RankOutcome is what sets some of a job's ranks apart.
type RankOutcome struct {
	Count int
	// Sick are those with a problem, if the verdict is about them.
	Sick []Rank
	// First is nil unless the job died and some rank went first.
	First *FirstEnd
	// CutOff are the ranks whose recordings have no end, while others' do.
	CutOff []int
}

// FirstEnd is the rank, or the recording's ranks, whose end the others followed.
type FirstEnd struct {
	Ranks []int
	Host  string
	// LeadSeconds is how long before the next it went, where one recording shows that.
	LeadSeconds float64
	// Headroom is what it had left. If IsOfNode is set, it was the sum of the node's ranks that reached the limit.
	Headroom Headroom
	IsOfNode bool
	// IsShared is set if all ranks ended together and alike. Host and Headroom are then those of the fullest.
	IsShared bool
}

// Headroom is what was left of a limit, which is nil if none is known.
type Headroom struct {
	Limit *limit.Limit
	Bytes int64
}

// Share is the part of the limit that was left.
func (h Headroom) Share() float64 {
	if h.Limit == nil {
		return 1
	}
	return float64(h.Bytes) / float64(h.Limit.Bytes)
}

// RulesOutMemory reports whether so much was left that a death cannot have been for memory.
func (h Headroom) RulesOutMemory() bool {
	const farShare = 0.15
	return h.Limit != nil && h.Share() >= farShare
}
