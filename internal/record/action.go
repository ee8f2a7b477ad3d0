package record

import "whymem/internal/limit"

// ActionKind is what whymem did to a job.
type ActionKind string

// The kinds of action.
const (
	Relieved ActionKind = "relieved" // asked it to collect and trim; written once for each approach to a limit
	Signaled ActionKind = "signaled" // told it to stop
	Killed   ActionKind = "killed"   // killed what was left of it

	Interrupted ActionKind = "interrupted" // sent it what Ctrl-C would, and let it live
)

// Action is one thing that whymem did because of --limit or --for.
type Action struct {
	Time float64    `json:"t"`
	Did  ActionKind `json:"did"`
	// Limit is the one that was near, with what was Used of it. Without one, the time given to --for was up.
	Limit *limit.Limit `json:"limit,omitempty"`
	Used  int64        `json:"used,omitempty"`
	// Rate is the growth that the job was stopped for, in bytes a second, or 0 if it was for its size alone.
	Rate   float64 `json:"rate,omitempty"`
	Signal int     `json:"signal,omitempty"`
}
