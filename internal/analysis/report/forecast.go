package report

import "whymem/internal/analysis/trend"

// Shape says how growth goes on.
type Shape string

// The shapes.
const (
	Lasting   Shape = "lasting"
	Levelling Shape = "levelling"
	Slowing   Shape = "slowing"
)

// Shapes names those of a trend.
var Shapes = map[trend.Shape]Shape{trend.Lasting: Lasting, trend.Levelling: Levelling, trend.Slowing: Slowing}

// Forecast is the growth of what the report's limit counts.
type Forecast struct {
	Shape Shape `json:"shape"`
	// BytesPerSecond is the rate at the end, which the limit's time follows from.
	BytesPerSecond float64 `json:"bytes_per_second"`
	// LevelBytes is the range in which levelling growth ends.
	LevelBytes *[2]int64 `json:"level_bytes,omitempty"`
	// RunForSeconds is the length of a run that would tell more, if this one is too short.
	RunForSeconds float64 `json:"run_for_seconds,omitempty"`
}

// GoesOn is true of growth that can be carried on in a line. Freed memory and garbage are used again sooner or later,
// unless a leak pins them.
func (f Finding) GoesOn() bool {
	return f.BytesPerSecond > 0 && !f.IsBounded && (!f.Traits.IsRelievable || f.IsPinnedByFinding || len(f.PinnedBy) > 0 && f.Owner != nil)
}

// HasEnded is true if the job's own end was seen.
func (j Job) HasEnded() bool { return j.End == Exited || j.End == Signaled }
