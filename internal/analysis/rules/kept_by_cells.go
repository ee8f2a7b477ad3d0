package rules

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"whymem/internal/analysis/engine"
	"whymem/internal/analysis/holders"
	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/notebook"
	"whymem/internal/analysis/report"
	"whymem/internal/analysis/trend"
	"whymem/internal/record"
	"whymem/internal/units"
)

// It finds the causes of live memory, which in a notebook are judged by what each cell has kept.
var keptByCellsRule = register(engine.Rule{Stage: engine.Cells, Run: findKeptByCells})

const (
	// Running a line twice is trying again; a third time with nothing freed is a pattern.
	minRepeats   = 3
	maxNamedRuns = 4
	// A cell that added less than this share of what the largest did is not named.
	minorCellShare = 0.1

	outputsSummary = "IPython keeps every result that a cell has shown"
	outputsAdvice  = "%whymem --free drops them, which frees those that no variable leads to; end a cell with ; to keep its result out"

	tracebackSummary = "the last error's traceback keeps the locals of the functions that it ended"
	tracebackAdvice  = "%whymem --free drops them; so does the next error"
)

// findKeptByCells names the live memory that the user may not want: what IPython alone keeps, however it came, and
// what a line went on adding. One load is neither.
func findKeptByCells(p *engine.Pass) (result engine.Result) {
	var outputs, tracebacks []engine.Part
	for _, account := range p.Select(ledger.Live) {
		outputs = append(outputs, partHeld(account, account.Bytes[p.Last], isOutput)...)
		tracebacks = append(tracebacks, partHeld(account, account.Bytes[p.Last], isTraceback)...)
	}
	for _, finding := range findingsOf(p, outputs) {
		finding.Summary, finding.Remedies, finding.Evidence = outputsSummary, []report.Remedy{advice(outputsAdvice)}, nil
		result.Add(finding)
	}
	for _, finding := range findingsOf(p, tracebacks) {
		finding.Summary, finding.Remedies, finding.Evidence = tracebackSummary, []report.Remedy{advice(tracebackAdvice)}, nil
		result.Add(finding)
	}
	stores := piledUp(p)
	for _, key := range slices.Sorted(maps.Keys(stores)) {
		for _, finding := range findingsOf(p, stores[key].parts) {
			finding.Evidence = slices.Insert(finding.Evidence, 0, describePiling(stores[key].byCell))
			result.Add(finding)
		}
	}
	return result
}

func findingsOf(p *engine.Pass, parts []engine.Part) []engine.Finding {
	var live retained
	live.split(p, parts, false)
	return slices.Concat(live.python, live.native, live.pool)
}

func isOutput(h ledger.Holding) bool {
	return h.Variable() == ledger.Outputs || strings.HasPrefix(h.Variable(), ledger.Outputs+"[")
}

func isTraceback(h ledger.Holding) bool { return h.Variable() == ledger.LastTraceback }

// partHeld is the share of some of an account's bytes that the last census found held in a certain way, if any.
func partHeld(account *ledger.Account, bytes float64, matches func(ledger.Holding) bool) []engine.Part {
	census, part := account.LastCensus(), *account
	if census == nil && matches(ledger.Holding{}) && bytes > 0 {
		return []engine.Part{{Account: &part, Growth: bytes}}
	}
	share := census.Share(matches)
	if share*bytes <= 0 {
		return nil
	}
	only := *census
	only.Holdings = slices.DeleteFunc(slices.Clone(census.Holdings), func(h ledger.Holding) bool { return !matches(h) })
	only.Bytes *= share
	part.Censuses = []ledger.Census{only}
	return []engine.Part{{Account: &part, Growth: share * bytes}}
}

// store is what has piled up under one variable, with each cell's part. That of nil grew between cells.
type store struct {
	parts  []engine.Part
	byCell map[*report.Cell]float64
}

// piledUp returns what lines went on adding and is still there, by its holder, or by its line where none is known.
func piledUp(p *engine.Pass) map[string]*store {
	stores := map[string]*store{}
	// A cell that is run again has a new name, and the same lines.
	byLine := func(account *ledger.Account) ledger.Place {
		if (record.Frame{File: account.Site.File}).IsCell() {
			return ledger.Place{Function: account.Site.Function, Source: account.Site.Source}
		}
		return account.Site
	}
	for _, group := range ledger.Grouped(p.Select(ledger.Live), byLine) {
		series := p.Sum(group)
		if series[p.Last] < trend.Noise || group[0].Site.File == "" {
			continue
		}
		// What no census has seen goes with the rest of its line.
		cells, usual := cellsThatPiled(p, series), group[0].Site.String()
		for _, account := range group {
			usual = cmp.Or(rootOf(account.LastCensus()), usual)
		}
		for _, account := range group {
			isUnwanted := func(h ledger.Holding) bool {
				return !isOutput(h) && !isTraceback(h) && h.Reach != record.Garbage && !isResult(p, account, h)
			}
			for cell, kept := range keptIn(p, cells, account.Bytes) {
				for _, part := range partHeld(account, kept, isUnwanted) {
					key := cmp.Or(rootOf(part.LastCensus()), usual)
					if stores[key] == nil {
						stores[key] = &store{byCell: map[*report.Cell]float64{}}
					}
					stores[key].parts = append(stores[key].parts, part)
					stores[key].byCell[cell] += part.Growth
				}
			}
		}
	}
	return stores
}

// rootOf is where the path to the largest part of a census begins, or "".
func rootOf(census *ledger.Census) string {
	if census == nil {
		return ""
	}
	largest := slices.MaxFunc(census.Holdings, func(a, b ledger.Holding) int { return cmp.Compare(a.Bytes, b.Bytes) })
	return holders.Root(largest)
}

// keptIn gives what a series gained in each of some cells and has not lost since. A nil cell is the whole notebook.
func keptIn(p *engine.Pass, cells []*report.Cell, series ledger.Series) map[*report.Cell]float64 {
	if len(cells) == 0 {
		return nil
	}
	kept, floor := map[*report.Cell]float64{}, notebook.FloorFrom(series, p.Last)
	for _, cell := range cells {
		span := cmp.Or(cell, &report.Cell{First: p.First, Last: p.Last})
		if bytes := floor[span.Last] - series[span.First]; bytes > 0 {
			kept[cell] = bytes
		}
	}
	return kept
}

// cellsThatPiled returns the cells in which one line's memory rose as no single step does, or nil alone if it rose
// all the time, as from a thread.
func cellsThatPiled(p *engine.Pass, series ledger.Series) []*report.Cell {
	var added, grew []*report.Cell
	var inCells float64
	floor := notebook.FloorFrom(series, p.Last)
	for i, cell := range p.Cells {
		kept := floor[cell.Last] - series[cell.First]
		inCells += max(kept, 0)
		if kept < trend.Noise {
			continue
		}
		added = append(added, &p.Cells[i])
		isCutShort := cell.IsInterrupted || cell.IsOpen && p.Job.Death.OfMemory
		t := trend.Of(p.Clock[:cell.Last+1], series[:cell.Last+1], cell.First, trend.Noise)
		if t.Ongoing && (cell.Seconds >= trend.ShortestJudged || isCutShort) {
			grew = append(grew, &p.Cells[i])
		}
	}
	switch t := p.TrendOf(series); {
	case t.Ongoing && t.Steady && inCells < t.Growth/2 && p.JudgedSeconds() >= trend.ShortestJudged:
		return []*report.Cell{nil}
	case len(added) >= minRepeats:
		return added
	default:
		return grew
	}
}

// isResult reports whether memory is what a statement such as `data = load()` was run for, however long that took.
// Without a census, what such a statement allocates is taken to be that.
func isResult(p *engine.Pass, account *ledger.Account, holding ledger.Holding) bool {
	cell := notebook.CellOf(p.Cells, account)
	if cell == nil {
		return false
	}
	stack := p.Frames.Stack(cmp.Or(holding.Stack, account.Stack))
	isInCell := slices.ContainsFunc(stack, record.Frame.IsCell)
	return slices.ContainsFunc(cell.Results, func(result record.Result) bool {
		isStatement := func(f record.Frame) bool {
			return f.File == cell.Name && result.First <= f.Line && f.Line <= result.Last
		}
		// A reader's own threads have no frame of the cell's.
		if isInCell && !slices.ContainsFunc(stack, isStatement) {
			return false
		}
		return len(holding.Path) == 0 && isInCell || holding.Variable() == result.Name || isRenamed(p, holding, cell)
	})
}

// isRenamed allows for `train = data`, after which a census may name either: the variable is then a result too.
func isRenamed(p *engine.Pass, holding ledger.Holding, cell *report.Cell) bool {
	return slices.ContainsFunc(p.Cells, func(later report.Cell) bool {
		isSet := func(result record.Result) bool { return result.Name == holding.Variable() }
		return later.First > cell.First && slices.ContainsFunc(later.Results, isSet)
	})
}

func describePiling(byCell map[*report.Cell]float64) string {
	const unlessMeant = "; if you meant to collect this much, nothing is wrong"
	cells := ledger.Ranked(byCell)
	largest := byCell[cells[0]]
	cells = slices.DeleteFunc(cells, func(cell *report.Cell) bool { return byCell[cell] < minorCellShare*largest })
	if cells[0] == nil {
		return "it grows between cells too, as from a thread or a task"
	}
	cells = slices.DeleteFunc(cells, func(cell *report.Cell) bool { return cell == nil })
	if len(cells) == 1 {
		return fmt.Sprintf("it grew all through %s, for %s%s", cells[0].Name, units.Duration(cells[0].Seconds), unlessMeant)
	}
	slices.SortFunc(cells, func(a, b *report.Cell) int { return cmp.Compare(a.First, b.First) })
	var names []string
	for _, cell := range cells[:min(len(cells), maxNamedRuns)] {
		names = append(names, cell.Name)
	}
	if more := len(cells) - len(names); more > 0 {
		names = append(names, fmt.Sprintf("%d more", more))
	}
	return "each of " + strings.Join(names, ", ") + " added to it" + unlessMeant
}
