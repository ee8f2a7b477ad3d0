package record

import "whymem/internal/limit"

// Deed is what whymem did to a job.
type Deed string

// The deeds.
const (
	Relieved Deed = "relieved" // asked it to collect and trim; written once for each approach to a limit
	Signaled Deed = "signaled" // told it to stop
	Killed   Deed = "killed"   // killed what was left of it

	Interrupted Deed = "interrupted" // sent it what Ctrl-C would, and let it live
)

// Action is one deed of --limit or of --for.
type Action struct {
	Time float64 `json:"t"`
	Did  Deed    `json:"did"`
	// Limit is the one that was near, with what was Used of it. Without one, the time given to --for was up.
	Limit *limit.Limit `json:"limit,omitempty"`
	Used  int64        `json:"used,omitempty"`
	// Rate is the growth that the job was stopped for, in bytes a second, or 0 if it was for its size alone.
	Rate   float64 `json:"rate,omitempty"`
	Signal int     `json:"signal,omitempty"`
}
