package text

import (
	"cmp"
	"fmt"
	"slices"

	"whymem/internal/analysis/report"
	"whymem/internal/record"
	"whymem/internal/scrub"
	"whymem/internal/units"
)

const (
	shownCells = 8
	// A cell that never moved the kernel by this much is left out.
	smallestCell = 4 * units.MiB
	longestTitle = 60
)

// Notebook is what %whymem shows: the verdict, what holds the memory now, and the cells that it came from.
// The body is the same without the headline.
func Notebook(r *report.Report, recording string, full bool) (whole, body string) {
	var p page
	p.headline(r)
	body = notebookBody(r, recording, full)
	return p.String() + body, body
}

func notebookBody(r *report.Report, recording string, full bool) string {
	n := r.Notebook
	if n == nil {
		return verdictBody(r, recording, Style{})
	}
	var p page
	for i, finding := range r.Findings {
		p.blank()
		if full {
			p.fullFinding(i+1, finding)
		} else {
			p.finding(i+1, finding, detail{evidence: 1, remedies: 2})
		}
	}
	holders, cells := shownParts, shownCells
	if full {
		holders, cells = len(n.Holders), len(n.Cells)
	}
	if len(n.Holders) > 0 {
		p.blank()
		p.parts("held by:", first(n.Holders, holders))
	}
	p.cells(n.Cells, cells)
	p.blank()
	if limit := r.Limit; limit != nil {
		p.line("limit: %s counts against %s", units.Bytes(int64(r.Timeline().AgainstLimit[n.Last])), limit.Phrase())
	}
	p.gpuLine(r)
	p.remarks(r.Notes, r.Warnings)
	p.line("recording: %s", recording)
	return p.String()
}

// cells lists those that moved memory most, in the order in which they ran.
func (p *page) cells(cells []report.Cell, maxCells int) {
	weight := func(cell report.Cell) int64 { return max(cell.HeldBytes, cell.MovedBytes()) }
	cells = slices.DeleteFunc(slices.Clone(cells), func(cell report.Cell) bool { return weight(cell) < smallestCell })
	// Cells whose memory is still held come before those whose memory has been freed.
	slices.SortStableFunc(cells, func(a, b report.Cell) int {
		return cmp.Or(cmp.Compare(b.HeldBytes/smallestCell, a.HeldBytes/smallestCell), cmp.Compare(weight(b), weight(a)))
	})
	cells = first(cells, maxCells)
	if len(cells) == 0 {
		return
	}
	slices.SortFunc(cells, func(a, b report.Cell) int { return cmp.Compare(a.FromSeconds, b.FromSeconds) })
	const columns = "%-8s %10s %10s %11s %8s  %s"
	p.blank()
	p.line(columns, "cell", "added", "at most", "still held", "ran", "")
	for _, cell := range cells {
		title := scrub.Clip(cell.Title, longestTitle)
		if cell.IsInterrupted {
			title += "  (interrupted by whymem)"
		}
		p.line(columns, cell.Name, units.Signed(cell.AddedBytes), units.Signed(cell.PeakBytes), units.Bytes(cell.HeldBytes), units.Duration(cell.Seconds), title)
	}
}

// Interruptions tells why the cell that has just ended was interrupted, or what happened while none ran. It is ""
// if nothing did.
func Interruptions(actions []record.Action, inCell bool) string {
	if len(actions) == 0 {
		return ""
	}
	var p page
	last := actions[len(actions)-1]
	reached := fmt.Sprintf("had reached %s of %s", units.Bytes(last.Used), last.Limit.Phrase())
	if inCell {
		p.line("whymem interrupted this cell: memory %s. Your variables are still there.", reached)
	} else {
		p.line("whymem: while no cell ran, memory %s. An interrupt does not stop a thread.", reached)
	}
	p.line("Run %%whymem to see what holds the memory, and free some of it. If it goes on growing, the kernel will be killed.")
	return p.String()
}

// LastKernel tells a new kernel's user why the one before it died.
func LastKernel(r *report.Report, recording string) string {
	var p page
	p.line("whymem: this notebook's last kernel ran out of memory: %s", r.Headline)
	for i, finding := range first(r.Findings, 1) {
		p.finding(i+1, finding, detail{remedies: 1})
	}
	p.line("for more: !whymem report %s", scrub.ShellLine([]string{recording}))
	return p.String()
}
