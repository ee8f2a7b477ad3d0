// Package notebook lays a Jupyter kernel's cells over its ledger.
package notebook

import (
	"cmp"
	"slices"

	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/report"
	"whymem/internal/record"
)

// Each pause between cells is cut to the mean time of a cell, and to this share of them all.
const pauseShare = 0.04

// Cells lists the runs of cells in order.
func Cells(l *ledger.Ledger) (cells []report.Cell) {
	var end float64
	for i, run := range l.Cells {
		// Cells run one after another, also where a line of theirs is lost or damaged.
		if run.To == 0 && i+1 < len(l.Cells) {
			run.To = l.Cells[i+1].From
		}
		run.From = max(run.From, end)
		end = max(cmp.Or(run.To, l.Duration()), run.From)
		cell := report.Cell{
			Name: run.Name(), Title: run.Title, FromSeconds: run.From, Seconds: end - run.From,
			First: l.Index(run.From), Last: l.Index(end), Results: run.Results, IsOpen: run.To == 0,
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

// BusyClock gives each sample a time, with the pauses between cells cut short.
func BusyClock(times []float64, cells []report.Cell) []float64 {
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

// FloorFrom gives, for each sample, the least that a series is from then until the last.
func FloorFrom(series ledger.Series, last int) ledger.Series {
	floor := slices.Clone(series[:last+1])
	for i := last - 1; i >= 0; i-- {
		floor[i] = min(floor[i], floor[i+1])
	}
	return floor
}

// CellOf is the run that allocated an account, or nil. Within a phase of the user's own, that is the one that added most.
func CellOf(cells []report.Cell, account *ledger.Account) (found *report.Cell) {
	var most float64
	isCell := record.Frame{File: account.Phase}.IsCell()
	for i, cell := range cells {
		rise := account.Bytes[cell.Last] - account.Bytes[cell.First]
		if account.Phase == cell.Name && (found == nil || rise > most) || !isCell && account.Phase != "" && rise > most {
			found, most = &cells[i], rise
		}
	}
	return found
}
