package svg

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// pen is how a line is drawn. Its class gives it a colour for light pages and one for dark.
type pen struct {
	class  string
	width  float64
	dashes string
}

var (
	gridPen   = pen{"grid", 1, ""}
	axisPen   = pen{"axis", 1, ""}
	limitPen  = pen{"limit", 1.6, "9 4"}
	countsPen = pen{"limit", 1.4, "6 2 1.5 2"}
	rssPen    = pen{"ink", 1.5, "5 3"}
	chargePen = pen{"faint", 1.5, "1.5 2.5"}
	burstPen  = pen{"faint", 1, ""}
	actionPen = pen{"ink", 1, "2 3"}
)

func (p pen) attributes() string {
	attributes := fmt.Sprintf(` class="%s" fill="none" stroke-width="%g" stroke-linejoin="round"`, p.class, p.width)
	if p.dashes != "" {
		attributes += ` stroke-dasharray="` + p.dashes + `"`
	}
	return attributes
}

// seriesPen differs from its neighbours in both colour and dashes. The two counts share no factor, so 35 differ.
func seriesPen(n int) pen {
	const colours = 7
	dashes := []string{"", "7 3", "2 2.5", "10 3 2 3", "14 5"}
	return pen{fmt.Sprint("s", n%colours), 2, dashes[n%len(dashes)]}
}

// The marks of a texture, on a tile of 6 by 6.
const (
	rising  = "M-1 1l2-2M0 6l6-6M5 7l2-2"
	falling = "M-1 5l2 2M0 0l6 6M5-1l2 2"
	level   = "M0 3h6"
	upright = "M3 0v6"
	dotted  = "M2.2 3h1.6"
)

const smallerLayers = "smaller"

// fills are by a layer's key. What is always there is grey. The rest has Okabe and Ito's colours for the
// colour-blind, with a texture wherever two could still be confused, or printed in grey.
var fills = map[string]struct{ colour, texture string }{
	smallerLayers:    {"#5f6975", ""},
	"imported":       {"#9aa6b4", ""},
	"library-data":   {"#7b8794", dotted},
	"page-tables":    {"#b9b39a", upright},
	"thread-stacks":  {"#a8558c", upright},
	"live":           {"#0072b2", ""},
	"heap-slack":     {"#e69f00", rising},
	"pymalloc-slack": {"#f0e442", falling},
	"fork-copies":    {"#cc79a7", dotted},
	"shared":         {"#009e73", falling},
	"unexplained":    {"#d55e00", rising + falling},
	"libraries":      {"#c6cdd6", ""},
	"data-files":     {"#56b4e9", level},

	"context":      {"#9aa6b4", ""},
	"live-tensors": {"#0072b2", ""},
	"slack":        {"#e69f00", rising},
	"unsplit":      {"#009e73", ""},
}

func fillOf(key string) string {
	if fills[key].texture != "" {
		return "url(#whymem-" + key + ")"
	}
	return fills[key].colour
}

func patterns() string {
	var out strings.Builder
	for _, key := range slices.Sorted(maps.Keys(fills)) {
		if fill := fills[key]; fill.texture != "" {
			fmt.Fprintf(&out, `<pattern id="whymem-%s" width="6" height="6" patternUnits="userSpaceOnUse">`+
				`<rect width="6" height="6" fill="%s"/><path d="%s" stroke="#000" stroke-opacity=".22"/></pattern>`+"\n",
				key, fill.colour, fill.texture)
		}
	}
	return out.String()
}
