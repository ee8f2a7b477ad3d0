package record

// Load is when the load of fix --load ran against the job. fix adds it after the recorder's last line.
type Load struct {
	From float64 `json:"from"`
	To   float64 `json:"to"`
	// Stopped is set if the job still ran then, and fix stopped it.
	Stopped bool `json:"stopped,omitempty"`
}

// Received is a signal from outside that asked the job to stop. A server may then exit with 0, as if it had finished.
type Received struct {
	Signal int `json:"signal"`
}
