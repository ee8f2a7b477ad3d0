package diagnose

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/trend"
	"whymem/internal/record"
	"whymem/internal/units"
)

const (
	// Running a line twice is trying again; a third time with nothing freed is a pattern.
	fewestRepeats = 3
	mostNamedRuns = 4

	outputsSummary = "IPython keeps every result that a cell has shown"
	outputsAdvice  = "%whymem --free drops them, which frees those that no variable leads to; end a cell with ; to keep its result out"

	tracebackSummary = "the last error's traceback keeps the locals of the functions that it ended"
	tracebackAdvice  = "%whymem --free drops them; so does the next error"
)

// findKeptByCells names the live memory that the user may not want: what IPython alone keeps, however it came, and
// what a line went on adding. One load is neither.
func (a *analysis) findKeptByCells() {
	var outputs, tracebacks []growing
	for _, account := range a.Select(ledger.Live) {
		outputs = append(outputs, partHeld(account, account.Bytes[a.last], isOutput)...)
		tracebacks = append(tracebacks, partHeld(account, account.Bytes[a.last], isTraceback)...)
	}
	for _, finding := range a.findingsOf(outputs) {
		finding.Summary, finding.Remedies, finding.Evidence = outputsSummary, []Remedy{advice("%s", outputsAdvice)}, []string{}
	}
	for _, finding := range a.findingsOf(tracebacks) {
		finding.Summary, finding.Remedies, finding.Evidence = tracebackSummary, []Remedy{advice("%s", tracebackAdvice)}, []string{}
	}
	stores := a.piledUp()
	for _, key := range slices.Sorted(maps.Keys(stores)) {
		for _, finding := range a.findingsOf(stores[key].parts) {
			finding.Evidence = slices.Insert(finding.Evidence, 0, describePiling(stores[key].byCell))
		}
	}
}

func (a *analysis) findingsOf(parts []growing) (added []*Finding) {
	before := len(a.report.Findings)
	a.retain(parts, false)
	for i := before; i < len(a.report.Findings); i++ {
		added = append(added, &a.report.Findings[i])
	}
	return added
}

func isOutput(h ledger.Holding) bool {
	return h.Variable() == ledger.Outputs || strings.HasPrefix(h.Variable(), ledger.Outputs+"[")
}

func isTraceback(h ledger.Holding) bool { return h.Variable() == ledger.LastTraceback }

// partHeld is the share of some of an account's bytes that the last census found held in a certain way, if any.
func partHeld(account *ledger.Account, bytes float64, matches func(ledger.Holding) bool) []growing {
	census, part := lastCensus(account), *account
	if census == nil && matches(ledger.Holding{}) && bytes > 0 {
		return []growing{{Account: &part, bytes: bytes}}
	}
	share := shareOf(census, matches)
	if share*bytes <= 0 {
		return nil
	}
	only := *census
	only.Holdings = slices.DeleteFunc(slices.Clone(census.Holdings), func(h ledger.Holding) bool { return !matches(h) })
	only.Bytes *= share
	part.Censuses = []ledger.Census{only}
	return []growing{{Account: &part, bytes: share * bytes}}
}

// store is what has piled up under one variable, with each cell's part. That of nil grew between cells.
type store struct {
	parts  []growing
	byCell map[*Cell]float64
}

// piledUp returns what lines went on adding and is still there, by its holder, or by its line where none is known.
func (a *analysis) piledUp() map[string]*store {
	stores := map[string]*store{}
	// A cell that is run again has a new name, and the same lines.
	byLine := func(account *ledger.Account) ledger.Place {
		if (record.Frame{File: account.Site.File}).IsCell() {
			return ledger.Place{Function: account.Site.Function, Source: account.Site.Source}
		}
		return account.Site
	}
	for _, group := range grouped(a.Select(ledger.Live), byLine) {
		series := a.Sum(group)
		if series[a.last] < noise || group[0].Site.File == "" {
			continue
		}
		// What no census has seen goes with the rest of its line.
		cells, usual := a.cellsThatPiled(series), group[0].Site.String()
		for _, account := range group {
			usual = cmp.Or(rootOf(lastCensus(account)), usual)
		}
		for _, account := range group {
			isUnwanted := func(h ledger.Holding) bool {
				return !isOutput(h) && !isTraceback(h) && h.Reach != record.Garbage && !a.isResult(account, h)
			}
			for cell, kept := range a.keptIn(cells, account.Bytes) {
				for _, part := range partHeld(account, kept, isUnwanted) {
					key := cmp.Or(rootOf(lastCensus(part.Account)), usual)
					if stores[key] == nil {
						stores[key] = &store{byCell: map[*Cell]float64{}}
					}
					stores[key].parts = append(stores[key].parts, part)
					stores[key].byCell[cell] += part.bytes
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
	root, _, _ := strings.Cut(describeHolding(largest), arrow)
	return root
}

// keptIn gives what a series gained in each of some cells and has not lost since. A nil cell is the whole notebook.
func (a *analysis) keptIn(cells []*Cell, series ledger.Series) map[*Cell]float64 {
	if len(cells) == 0 {
		return nil
	}
	kept, floor := map[*Cell]float64{}, floorFrom(series, a.last)
	for _, cell := range cells {
		span := cmp.Or(cell, &Cell{First: a.first, Last: a.last})
		if bytes := floor[span.Last] - series[span.First]; bytes > 0 {
			kept[cell] = bytes
		}
	}
	return kept
}

// cellsThatPiled returns the cells in which one line's memory rose as no single step does, or nil alone if it rose
// all the time, as from a thread.
func (a *analysis) cellsThatPiled(series ledger.Series) []*Cell {
	var added, grew []*Cell
	var inCells float64
	floor := floorFrom(series, a.last)
	for i, cell := range a.report.Notebook.Cells {
		kept := floor[cell.Last] - series[cell.First]
		if inCells += max(kept, 0); kept < noise {
			continue
		}
		added = append(added, &a.report.Notebook.Cells[i])
		isCutShort := cell.IsInterrupted || cell.isOpen && a.death.ofMemory
		t := trend.Of(a.clock[:cell.Last+1], series[:cell.Last+1], cell.First, noise)
		if t.Ongoing && (cell.Seconds >= shortestJudged || isCutShort) {
			grew = append(grew, &a.report.Notebook.Cells[i])
		}
	}
	switch t := a.trendOf(series); {
	case t.Ongoing && t.Steady && inCells < t.Growth/2 && a.judgedSeconds() >= shortestJudged:
		return []*Cell{nil}
	case len(added) >= fewestRepeats:
		return added
	default:
		return grew
	}
}

// isResult reports whether memory is what a statement such as `data = load()` was run for, however long that took.
// Without a census, what such a statement allocates is taken to be that.
func (a *analysis) isResult(account *ledger.Account, holding ledger.Holding) bool {
	cell := a.report.Notebook.cellOf(account)
	if cell == nil {
		return false
	}
	stack := a.Frames.Stack(cmp.Or(holding.Stack, account.Stack))
	isInCell := slices.ContainsFunc(stack, record.Frame.IsCell)
	return slices.ContainsFunc(cell.results, func(result record.Result) bool {
		isStatement := func(f record.Frame) bool {
			return f.File == cell.Name && result.First <= f.Line && f.Line <= result.Last
		}
		// A reader's own threads have no frame of the cell's.
		if isInCell && !slices.ContainsFunc(stack, isStatement) {
			return false
		}
		return len(holding.Path) == 0 && isInCell || holding.Variable() == result.Name || a.isRenamed(holding, cell)
	})
}

// isRenamed allows for `train = data`, after which a census may name either: the variable is then a result too.
func (a *analysis) isRenamed(holding ledger.Holding, cell *Cell) bool {
	return slices.ContainsFunc(a.report.Notebook.Cells, func(later Cell) bool {
		isSet := func(result record.Result) bool { return result.Name == holding.Variable() }
		return later.First > cell.First && slices.ContainsFunc(later.results, isSet)
	})
}

func describePiling(byCell map[*Cell]float64) string {
	const unlessMeant = "; if you meant to collect this much, nothing is wrong"
	cells := ranked(byCell)
	largest := byCell[cells[0]]
	cells = slices.DeleteFunc(cells, func(cell *Cell) bool { return byCell[cell] < minorShare*largest })
	if cells[0] == nil {
		return "it grows between cells too, as from a thread or a task"
	}
	if cells = slices.DeleteFunc(cells, func(cell *Cell) bool { return cell == nil }); len(cells) == 1 {
		return fmt.Sprintf("it grew all through %s, for %s%s", cells[0].Name, units.Duration(cells[0].Seconds), unlessMeant)
	}
	slices.SortFunc(cells, func(a, b *Cell) int { return cmp.Compare(a.First, b.First) })
	var names []string
	for _, cell := range cells[:min(len(cells), mostNamedRuns)] {
		names = append(names, cell.Name)
	}
	if more := len(cells) - len(names); more > 0 {
		names = append(names, fmt.Sprintf("%d more", more))
	}
	return "each of " + strings.Join(names, ", ") + " added to it" + unlessMeant
}
