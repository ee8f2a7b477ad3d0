package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"whymem/internal/analysis/ledger"
	"whymem/internal/record"
	"whymem/internal/units"
)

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

	results []record.Result
	isOpen  bool
}

// Each pause between cells is cut to the mean time of a cell, and to this share of them all.
const pauseShare = 0.04

// diagnoseNotebook judges cell by cell, and by what is still held. A notebook waits most of the time and grows in
// steps, so the trend of the whole says nothing.
func diagnoseNotebook(l *ledger.Ledger, job Job, death death) *Report {
	n := &Notebook{Cells: describeCells(l)}
	a := newAnalysis(l, death, n.Cells[0].First)
	if a.last = max(a.last, n.Cells[len(n.Cells)-1].Last); job.End == Running {
		a.last = len(l.Times) - 1
	}
	a.threshold = max(smallestFinding, findingShare*l.Total[a.last])
	a.report.Job, a.report.Notebook = job, n
	n.Bytes, n.Last, n.Clock = int64(l.Total[a.last]), a.last, busyClock(l.Times, n.Cells)
	a.shareOutUnsampled()
	a.findKeptByCells()
	a.describeHeld()
	a.findOtherGrowthInCells()
	for i := range a.report.Findings {
		a.report.Findings[i].BytesPerSecond = 0 // the next cell is anybody's guess
		a.growth += float64(a.report.Findings[i].Bytes)
	}
	if slack := a.Sum(a.Select(ledger.HeapSlack, ledger.ArenaSlack))[a.last]; slack >= max(smallestSpike, wasteShare*l.Total[a.last]) {
		a.note("%s is freed memory that the allocators keep, and that later cells can use again", size(slack))
	}
	if last := len(a.Censuses) - 1; last >= 0 && !a.Censuses[last].Status.HasResults() {
		a.note("the last heap census ran %s, so holders are from an earlier one, or unknown", strings.ReplaceAll(string(a.Censuses[last].Status), "-", " "))
	}
	return a.finish()
}

func describeCells(l *ledger.Ledger) (cells []Cell) {
	var end float64
	for i, run := range l.Cells {
		// Cells run one after another, also where a line of theirs is lost or damaged.
		if run.To == 0 && i+1 < len(l.Cells) {
			run.To = l.Cells[i+1].From
		}
		run.From = max(run.From, end)
		end = max(cmp.Or(run.To, l.Duration()), run.From)
		cell := Cell{
			Name: run.Name(), Title: run.Title, FromSeconds: run.From, Seconds: end - run.From,
			First: l.Index(run.From), Last: l.Index(end), results: run.Results, isOpen: run.To == 0,
		}
		before := l.Total[cell.First]
		cell.AddedBytes = int64(l.Total[cell.Last] - before)
		for i := cell.First + 1; i <= cell.Last; i++ {
			cell.PeakBytes = max(cell.PeakBytes, int64(l.Total[i]+l.Burst[i]-before))
		}
		cell.IsInterrupted = slices.ContainsFunc(l.Actions, func(action record.Action) bool {
			return action.Did == record.Interrupted && run.From <= action.Time && action.Time <= end
		})
		cells = append(cells, cell)
	}
	return cells
}

func busyClock(times []float64, cells []Cell) []float64 {
	var busy float64
	for _, cell := range cells {
		busy += times[cell.Last] - times[cell.First]
	}
	longest := max(min(pauseShare, 1/float64(len(cells)))*busy, 0.001)
	clock, at := make([]float64, len(times)), 0
	advance := func(to int, isPause bool) {
		scale := 1.0
		if isPause && to > at {
			scale = min(longest/(times[to]-times[at]), 1)
		}
		for ; at < to; at++ {
			clock[at+1] = clock[at] + scale*(times[at+1]-times[at])
		}
	}
	for _, cell := range cells {
		advance(cell.First, true)
		advance(cell.Last, false)
	}
	advance(len(times)-1, true)
	return clock
}

// findOtherGrowthInCells applies the rules for what is not live memory to each cell that grew and has not given it back.
func (a *analysis) findOtherGrowthInCells() {
	total := a.Unreclaimable()
	floor := floorFrom(total, a.last)
	for _, cell := range a.report.Notebook.Cells {
		kept := floor[cell.Last] - total[cell.First]
		if cell.Seconds < shortestJudged || kept < a.threshold {
			continue
		}
		within := newAnalysis(a.Ledger, death{}, cell.First)
		within.last, within.threshold = cell.Last, a.threshold
		within.applyRules()
		for _, finding := range within.report.Findings {
			isLive := finding.Cause == pythonRetained.Name || finding.Cause == nativeRetained.Name
			// The pages of files come and go, and what the ledger cannot explain may well be a load.
			if !isLive && finding.Cause != fileCache.Name && finding.Cause != unexplained.Name && kept >= float64(finding.Bytes)/2 {
				finding.Summary += ", in " + cell.Name
				a.add(finding)
			}
		}
	}
}

// floorFrom gives, for each sample, the least that a series is from then until the last.
func floorFrom(series ledger.Series, last int) ledger.Series {
	floor := slices.Clone(series[:last+1])
	for i := last - 1; i >= 0; i-- {
		floor[i] = min(floor[i], floor[i+1])
	}
	return floor
}

func (a *analysis) notebookHeadline() string {
	r := a.report
	if last := r.Notebook.Cells[len(r.Notebook.Cells)-1]; a.death.ofMemory && last.isOpen {
		return a.death.sentence + ", while " + last.Name + " ran"
	} else if a.death.ofMemory {
		return a.death.sentence
	}
	holds := "the kernel holds " + units.Bytes(r.Notebook.Bytes)
	if r.Job.End != Running {
		holds = "the kernel held " + units.Bytes(r.Notebook.Bytes) + " at its end"
	}
	if len(r.Findings) == 0 {
		return holds + ", and no cell shows a leak"
	}
	return fmt.Sprintf("%s, of which %s has piled up", holds, size(min(a.growth, float64(r.Notebook.Bytes))))
}
