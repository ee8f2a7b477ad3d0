package svg

import (
	"slices"

	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/report"
	"whymem/internal/units"
)

// legend lists a panel's layers and lines beside it.
type legend struct {
	*canvas
	y float64
}

func (l *legend) row(name, amount string) {
	const indent = 28
	l.text(legendLeft+indent, l.y, plain, truncated(name, width-margin-legendLeft-indent-textWidth(amount)))
	l.text(width-margin, l.y, soft+fromRight, amount)
	l.advance()
}

func (l *legend) advance() {
	l.canvas.y = max(l.canvas.y, l.y)
	l.y += lineHeight
}

func (l *legend) title(name, amount string) {
	l.text(legendLeft, l.y, strong, name)
	l.text(width-margin, l.y, strong+fromRight, amount)
	l.advance()
}

// limit draws a limit on the plot and reports true, or else names it in the legend as off the scale.
func (l *legend) limit(p *panel, bytes int64, name string) bool {
	if p.limit(float64(bytes), name) {
		return true
	}
	l.y += lineHeight / 2
	for _, line := range []string{"far above this plot:", name} {
		l.text(legendLeft, l.y, soft, line)
		l.advance()
	}
	return false
}

func (l *legend) line(p *panel, track ledger.Track, pen pen, name string) {
	p.line(track, pen)
	l.rule(legendLeft, l.y-4, legendLeft+22, l.y-4, pen)
	l.row(name, size(track.Bytes.Peak()))
}

// visibleLayers joins those that are too thin to see into one, at the bottom.
func visibleLayers(layers []report.Layer, total ledger.Series) (visible []report.Layer) {
	rest := report.Layer{Key: smallerLayers, Name: "smaller accounts", Bytes: make(ledger.Series, len(total))}
	for _, layer := range layers {
		if peak := layer.Bytes.Peak(); peak > 0 && peak >= visibleShare*total.Peak() {
			visible = append(visible, layer)
		} else {
			rest.Bytes.Add(layer.Bytes)
		}
	}
	if rest.Bytes.Peak() > 0 {
		return slices.Insert(visible, 0, rest)
	}
	return visible
}

// stack paints the layers from the top down, each over the one before, which leaves no seams. Its legend is in the
// same order, with the sizes at one moment.
func (p *panel) stack(total ledger.Track, layers []report.Layer, seconds float64) *legend {
	at := max(total.Index(seconds), 0)
	return p.titledStack("held at "+units.Duration(total.Times[at]), total, layers, at)
}

func (p *panel) titledStack(title string, total ledger.Track, layers []report.Layer, at int) *legend {
	l := &legend{p.canvas, p.top + 10}
	l.title(title, size(total.Bytes[at]))
	edge, kept := slices.Clone(total.Bytes), p.downsampled(total.Times, total.Bytes)
	for _, layer := range slices.Backward(visibleLayers(layers, total.Bytes)) {
		p.area(total.Times, edge, kept, layer.Key)
		edge.AddScaled(layer.Bytes, -1)
		l.element(`<rect data-account="%s" fill="%s" x="%g" y="%.1f" width="22" height="12" rx="2"/>`,
			layer.Key, fillOf(layer.Key), legendLeft, l.y-10)
		l.row(layer.Name, size(layer.Bytes[at]))
	}
	l.y += lineHeight / 2
	return l
}
