package metrics

import (
	"fmt"
	"strconv"
	"strings"

	"whymem/internal/scrub"
)

// ContentType names the version of Prometheus' text format.
const ContentType = "text/plain; version=0.0.4; charset=utf-8"

// longestLabel is within the limits that scrapers are commonly given.
const longestLabel = 120

var labelEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// page collects gauges. The samples of one must be added together.
type page struct {
	strings.Builder
	last string
}

// gauge adds a sample, whose labels are names and values in turn.
func (p *page) gauge(name, help string, value float64, labels ...string) {
	if name != p.last {
		fmt.Fprintf(p, "# HELP whymem_%s %s\n# TYPE whymem_%[1]s gauge\n", name, help)
		p.last = name
	}
	var pairs []string
	for i := 0; i < len(labels); i += 2 {
		pairs = append(pairs, labels[i]+`="`+labelEscapes.Replace(scrub.Clip(labels[i+1], longestLabel))+`"`)
	}
	if len(pairs) > 0 {
		name += "{" + strings.Join(pairs, ",") + "}"
	}
	fmt.Fprintf(p, "whymem_%s %s\n", name, strconv.FormatFloat(value, 'f', -1, 64))
}
