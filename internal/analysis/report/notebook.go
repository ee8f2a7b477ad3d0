package report

import "whymem/internal/record"

// Notebook is the state of a Jupyter kernel at the end of its recording, or before it was shut down.
type Notebook struct {
	Bytes int64 `json:"bytes"`
	// Holders are the variables, and what else keeps the cells' memory, largest first.
	Holders []Part `json:"holders"`
	Cells   []Cell `json:"cells"`
	// Clock is the time of each sample with the pauses between cells cut short, and Last the sample of Bytes.
	Clock []float64 `json:"-"`
	Last  int       `json:"-"`
}

// Cell is one run of a cell.
type Cell struct {
	Name        string  `json:"name"`
	Title       string  `json:"title"`
	FromSeconds float64 `json:"from_seconds"`
	Seconds     float64 `json:"seconds"`
	// AddedBytes and PeakBytes are above the kernel's size before it. HeldBytes is what it allocated that is still live.
	AddedBytes    int64 `json:"added_bytes"`
	PeakBytes     int64 `json:"peak_bytes"`
	HeldBytes     int64 `json:"held_bytes"`
	IsInterrupted bool  `json:"is_interrupted"`
	// First and Last are its samples.
	First int `json:"-"`
	Last  int `json:"-"`

	// Results are the statements that assign a variable. IsOpen is set if the recording ends before the cell does.
	Results []record.Result `json:"-"`
	IsOpen  bool            `json:"-"`
}
