package text

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/report"
	"whymem/internal/units"
)

const (
	tallestChart = 6
	// axisColumns is the chart's labels and axis, and the labels of the gauges below it.
	axisColumns = 11
	// Gauges and sparklines are left out of screens narrower than this, so that the figures fit.
	leastForGraphics = 70
	gaugeColumns     = 12
	// A change under this size is within what the samples wander by.
	smallestShown = units.MiB
)

// resampled gives each column the most that a series had in its slice of the run.
func resampled(times []float64, series ledger.Series, count int) []float64 {
	values, next := make([]float64, max(count, 0)), 0
	for i := range values {
		values[i] = series[max(next-1, 0)]
		until := times[0] + (times[len(times)-1]-times[0])*float64(i+1)/float64(count)
		for from := next; next < len(times) && (times[next] <= until || i == count-1); next++ {
			if next == from || series[next] > values[i] {
				values[i] = series[next]
			}
		}
	}
	return values
}

// drawn is one row, counted from the bottom, of bars that reach from zero to top in so many rows.
func drawn(values []float64, top float64, row, rows int) string {
	levels := float64(len(bars) - 1)
	var line strings.Builder
	for _, value := range values {
		height := math.Ceil(value/max(top, 1)*float64(rows)*levels) - float64(row)*levels
		line.WriteRune(bars[int(min(max(height, 0), levels))])
	}
	return line.String()
}

func (f topFrame) chart() *panel {
	if len(f.Times) < 2 || f.width < 2*axisColumns {
		return &panel{}
	}
	values, top := resampled(f.Times, f.WithBursts, f.width-axisColumns), f.WithBursts.Peak()
	fit := func(lines int) (rows []row) {
		labels := map[int]string{0: "0", lines - 1: units.Bytes(int64(top))}
		for at := lines - 1; at >= 0; at-- {
			rows = append(rows, row{plain, fmt.Sprintf("%9s ┤%s", labels[at], drawn(values, top, at, lines))})
		}
		return rows
	}
	return &panel{rows: fit(tallestChart), fit: fit}
}

func (f topFrame) gauge(label string, used, total float64, format string, arguments ...any) row {
	var bar string
	if total > 0 && f.width >= leastForGraphics {
		full := int(min(max(math.Round(used/total*gaugeColumns), 0), gaugeColumns))
		bar = strings.Repeat("█", full) + strings.Repeat("░", gaugeColumns-full) + " "
	}
	return row{plain, fmt.Sprintf("%9s  %s", label, bar) + fmt.Sprintf(format, arguments...)}
}

func bytesOf(value float64) string { return units.Bytes(int64(value)) }

func (f topFrame) gauges() *panel {
	if f.shown < 0 {
		return &panel{}
	}
	label, use := "now", bytesOf(f.Total[f.shown])+", peak "+units.Bytes(f.Report.PeakBytes)
	age := f.Recording.Duration() - f.Times[f.shown]
	switch {
	case f.hasEnded:
		label = "at " + units.Duration(f.Times[f.shown])
	case f.IsOver || age >= staleAfter:
		label = "last"
	}
	use += "; summed RSS " + bytesOf(f.SummedRSS[f.shown])
	if f.Charged != nil && f.Charged[f.shown] > 0 {
		use += "; cgroup " + bytesOf(f.Charged[f.shown])
	}
	rows := []row{f.gauge(label, 0, 0, "%s", use)}
	if limit := f.Report.Limit; limit != nil {
		used, left := f.AgainstLimit[f.shown], ""
		if limit.SecondsLeft != nil && !f.IsOver {
			left = "; " + units.Duration(max(*limit.SecondsLeft-age, 0)) + " left"
		}
		rows = append(rows, f.gauge("limit", used, float64(limit.Bytes), "%s of %s%s", bytesOf(used), limit.Phrase(), left))
	}
	if age >= staleAfter && !f.IsOver {
		rss := units.Bytes(f.Recording.LastTick.RSS)
		rows = append(rows, f.gauge("now", 0, 0, "summed RSS %s; the other figures are %s old", rss, units.Duration(age)))
	}
	return &panel{rows: rows}
}

func (f topFrame) gpus() *panel {
	var rows []row
	for _, gpu := range f.GPUs {
		if len(gpu.Times) > 0 {
			rows = append(rows, f.gpu(gpu))
		}
	}
	return &panel{rows: rows, fit: func(lines int) []row {
		return append(rows[:lines-1:lines-1], f.gauge("", 0, 0, "and %d more GPUs", len(rows)-lines+1))
	}}
}

func (f topFrame) gpu(gpu report.GPUTimeline) row {
	last := len(gpu.Times) - 1
	if f.hasEnded {
		last = slices.Index(gpu.Held, gpu.Held.Peak())
	}
	held, says := gpu.Held[last], ""
	r := f.Report.GPUs[slices.IndexFunc(f.Report.GPUs, func(g report.GPU) bool { return g.Name == gpu.Name })]
	switch {
	case r.PeakBytes == nil:
		says = "an unknown amount"
	case r.IsPartial:
		says = "at least " + bytesOf(held)
	default:
		says = bytesOf(held)
	}
	if gpu.TotalBytes > 0 {
		says += " of " + units.Bytes(gpu.TotalBytes)
	}
	if r.SecondsLeft != nil && !f.IsOver {
		says += "; " + units.Duration(*r.SecondsLeft) + " left"
	}
	var parts []string
	for _, layer := range gpu.Layers {
		if name := shortAccounts[layer.Name]; name != "" && layer.Bytes[last] > 0 {
			parts = append(parts, name+" "+bytesOf(layer.Bytes[last]))
		}
	}
	if gpu.Used[last] > held+smallestShown {
		parts = append(parts, bytesOf(gpu.Used[last])+" in use in all")
	}
	if len(parts) > 0 {
		says += "; " + strings.Join(parts, ", ")
	}
	label, _, _ := strings.Cut(gpu.Name, " (")
	return f.gauge(label, max(held, gpu.Used[last]), float64(gpu.TotalBytes), "%s", says)
}
