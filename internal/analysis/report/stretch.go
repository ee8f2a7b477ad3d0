package report

// Drift is what memory did in a stretch of a run.
type Drift string

// The drifts, from best to worst.
const (
	Unseen Drift = "unseen" // too few samples to tell
	Level  Drift = "level"
	// Unsettled memory rose late in the stretch, but not as a leak does. A longer stretch would tell more.
	Unsettled Drift = "unsettled"
	// Creeping is growth that goes on, and is still too small for a heap census.
	Creeping Drift = "creeping"
	Growing  Drift = "growing"
)

// Stretch is the diagnosis of a part of a run in which the job repeats the same work.
type Stretch struct {
	Drift    Drift
	Bytes    int64
	Findings []Finding
}
