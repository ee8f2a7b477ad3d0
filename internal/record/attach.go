package record

// Attachment is in the header of a job that was already running when whymem came.
type Attachment struct {
	// Age is how long it had run by then.
	Age float64 `json:"age"`
	// Hidden is set if /proc gave its counters and no more, as it does of another user's process.
	Hidden bool `json:"hidden,omitempty"`
	// Injected is set if the probe was to be loaded into its processes.
	Injected bool `json:"injected,omitempty"`
}

// Departure is the last line of such a recording. It is no End, since only a parent learns a job's status.
type Departure struct {
	Time    float64 `json:"t"`
	JobRuns bool    `json:"job_runs"`
	Machine
}

// IsComplete reports whether the recorder has written its last line.
func (r *Recording) IsComplete() bool { return r.End != nil || r.Departure != nil }
