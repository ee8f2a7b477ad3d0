package svg

import (
	"cmp"
	"math"
	"slices"

	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/report"
)

const notebookHeight = 220.0

// Notebook plots a kernel's ledger with its cells marked, and without the waits between them.
func Notebook(r *report.Report) string {
	n, timeline := r.Notebook, r.Timeline()
	if n == nil {
		return plotRun(r)
	}
	c := &canvas{y: margin}
	top := timeline.WithBursts.Peak()
	if r.Limit != nil {
		top = scaleFor(top, float64(r.Limit.Bytes))
	}
	track := func(series ledger.Series) ledger.Track { return ledger.Track{Times: n.Clock, Bytes: series} }
	p := c.panel("", plotRight, notebookHeight, n.Clock[len(n.Clock)-1], top)
	l := p.titledStack("held now", track(timeline.Total), timeline.Layers, n.Last)
	l.title("at the most", size(timeline.WithBursts.Peak()))
	if timeline.WithBursts.DiffersFrom(timeline.Total, visibleShare) {
		l.line(p, track(timeline.WithBursts), burstPen, "with peaks between samples")
	}
	if r.Limit != nil && l.limit(p, r.Limit.Bytes, r.Limit.Phrase()) && timeline.AgainstLimit.DiffersFrom(timeline.WithBursts, visibleShare) {
		l.line(p, track(timeline.AgainstLimit), countsPen, "what the limit counts")
	}
	p.cells(n, timeline.Total.Peak())
	c.remark("The time in which cells ran; the waits between them are cut short.")
	c.y -= margin / 2
	return c.document("whymem: "+r.Headline, "the kernel's memory, cell by cell")
}

// cells marks where each cell began, of those that moved memory most and whose names have room.
func (p *panel) cells(n *report.Notebook, peak float64) {
	cells := slices.SortedStableFunc(slices.Values(n.Cells), func(a, b report.Cell) int { return cmp.Compare(b.MovedBytes(), a.MovedBytes()) })
	var taken [2][]float64 // two rows of names
	for _, cell := range cells {
		if float64(cell.MovedBytes()) < visibleShare*peak {
			return
		}
		x := p.xOf(n.Clock[cell.First])
		isTooNear := func(other float64) bool { return math.Abs(other-x) < textWidth(cell.Name)+8 }
		row := slices.IndexFunc(taken[:], func(row []float64) bool { return !slices.ContainsFunc(row, isTooNear) })
		if row < 0 {
			continue
		}
		taken[row] = append(taken[row], x)
		style, y := plain, p.top-4-float64(row)*(fontSize+2)
		if cell.IsInterrupted {
			style = alarm
		}
		p.rule(x, y-fontSize+2, x, p.bottom, actionPen)
		p.text(x+3, y, style, cell.Name)
	}
}
