package diagnose

import (
	"cmp"
	"math"
	"slices"

	"whymem/internal/analysis/engine"
	"whymem/internal/analysis/holders"
	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/notebook"
	"whymem/internal/analysis/report"
	"whymem/internal/analysis/rules"
	"whymem/internal/analysis/trend"
	"whymem/internal/record"
)

// diagnoseNotebook judges cell by cell, and by what is still held. A notebook waits most of the time and grows in
// steps, so the trend of the whole says nothing.
func diagnoseNotebook(l *ledger.Ledger, job report.Job) *report.Report {
	cells := notebook.Cells(l)
	window := windowFrom(l, job, cells[0].First)
	window.Last = max(window.Last, cells[len(cells)-1].Last)
	if job.End == report.Running {
		window.Last = len(l.Times) - 1
	}
	window.Cells, window.Threshold = cells, max(trend.SmallestFinding, trend.FindingShare*l.Total[window.Last])
	notebook.ShareOutUnsampled(l, cells, window.Last)

	p := engine.NewPass(l, window)
	engine.Run(p, rules.All, engine.Cells)
	engine.Adopt(p, otherGrowthInCells(p)...)
	var growth float64
	for _, finding := range p.Outcome().Findings {
		growth += math.Trunc(finding.Bytes)
	}
	kernel := &report.Notebook{Bytes: int64(l.Total[p.Last]), Cells: cells, Clock: notebook.BusyClock(l.Times, cells), Last: p.Last}
	return conclude(p, growth, describeHeld(l, kernel), kernel)
}

// otherGrowthInCells applies the rules for what is not live memory to each cell that grew and has not given it back.
func otherGrowthInCells(p *engine.Pass) (findings []engine.Finding) {
	total := p.Unreclaimable()
	floor := notebook.FloorFrom(total, p.Last)
	for _, cell := range p.Cells {
		kept := floor[cell.Last] - total[cell.First]
		if cell.Seconds < trend.ShortestJudged || kept < p.Threshold {
			continue
		}
		within := engine.NewPass(p.Ledger, engine.Window{First: cell.First, Last: cell.Last, Clock: p.Clock, Threshold: p.Threshold})
		engine.Run(within, rules.All, engine.Growth)
		for _, finding := range within.Outcome().Findings {
			// The pages of files come and go, and what the ledger cannot explain may well be a load.
			if traits := finding.Cause.Traits; !traits.IsLive && traits.Memory != report.FilePages && !traits.IsUnexplained && kept >= finding.Bytes/2 {
				finding.Summary += ", in " + cell.Name
				findings = append(findings, finding)
			}
		}
	}
	return findings
}

// describeHeld charges the live memory to the cells that allocated it, and to the variables that keep it. It
// returns the same by phase.
func describeHeld(l *ledger.Ledger, n *report.Notebook) map[string]float64 {
	phases := map[string]float64{}
	byHolder, paths := map[string]float64{}, map[string]*holders.Tally{}
	add := func(path string, holding ledger.Holding, bytes float64) {
		root := cmp.Or(holders.Root(holding), path)
		if paths[root] == nil {
			paths[root] = holders.NewTally()
		}
		byHolder[root] += bytes
		paths[root].Add(path, holding, bytes)
	}
	for _, account := range l.Select(ledger.Live, ledger.Imported) {
		bytes, census := account.Bytes[n.Last], account.LastCensus()
		if account.Phase == "" && !(record.Frame{File: account.Site.File}).IsCell() || bytes <= 0 {
			continue
		}
		phases[account.Phase] += bytes
		if cell := notebook.CellOf(n.Cells, account); cell != nil {
			cell.HeldBytes += int64(bytes)
		}
		// The rest is IPython's own work, such as formatting a traceback.
		isUsers, from := record.Frame{File: account.Site.File}.IsUser(), ", from "+account.Site.String()
		if census == nil {
			if isUsers && account.Kind == ledger.Live {
				add("an unknown holder"+from, ledger.Holding{}, bytes)
			}
			continue
		}
		for _, holding := range census.Holdings {
			if isUsers || holding.Variable() != "" {
				add(cmp.Or(holders.Describe(holding), "native code"+from), holding, bytes*float64(holding.Bytes)/census.Bytes)
			}
		}
	}
	n.Holders = slices.DeleteFunc(
		partsOf(byHolder, func(root string) report.Part { return named(paths[root].Names()[0]) }),
		func(part report.Part) bool { return part.Name == otherParts },
	)
	return phases
}
