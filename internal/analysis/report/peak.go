package report

import "whymem/internal/analysis/ledger"

// Peak is what the job's memory consisted of when it was highest.
type Peak struct {
	AtSeconds float64 `json:"at_seconds"`
	// Site is the user's line that was running, or nil.
	Site *ledger.Place `json:"site"`
	// Sites is what was alive, by the line that allocated it. Beneath splits the first by the library's own lines.
	Sites     []Site     `json:"sites"`
	Beneath   []Part     `json:"beneath"`
	Variables []Variable `json:"variables"`
	Shared    []Shared   `json:"shared"`
	// Parts splits torch's tensors by what holds them.
	Parts  []Part   `json:"parts"`
	Stages []Stage  `json:"stages"`
	Advice []Saving `json:"advice"`
}

// Variable is one of the user's. Bytes is what no other variable leads to.
type Variable struct {
	Name     string `json:"name"`
	Function string `json:"function,omitempty"`
	Type     string `json:"type"`
	Bytes    int64  `json:"bytes"`
	// IsUnused is set if it is certain that no later line reads it.
	IsUnused bool `json:"is_unused"`
}

// Shared is memory that stays until all of some variables let go of it.
type Shared struct {
	Names []string `json:"names"`
	Bytes int64    `json:"bytes"`
}

// Stage is a line that moved much memory, with the job's level after it and the highest while it ran.
type Stage struct {
	ledger.Place
	AfterBytes int64 `json:"after_bytes"`
	PeakBytes  int64 `json:"peak_bytes"`
}

// Saving is advice that would lower the peak by about Bytes.
type Saving struct {
	Remedy
	Bytes int64 `json:"bytes"`
}
