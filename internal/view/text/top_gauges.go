package text

import (
	"fmt"
	"math"
	"strings"

	"whymem/internal/analysis/report"
	"whymem/internal/units"
	"whymem/internal/view/textchart"
	"whymem/internal/view/wording"
)

const (
	tallestChart = 6
	// axisColumns is the chart's labels and axis, and the labels of the gauges below it.
	axisColumns = 11
	// Gauges and sparklines are left out of screens narrower than this, so that the figures fit.
	minWidthForGraphics = 70
	gaugeColumns        = 12
	// A change under this size is within the noise of the samples.
	smallestShown = units.MiB
)

func (f topFrame) chart() *panel {
	if len(f.Times) < 2 || f.width < 2*axisColumns {
		return &panel{}
	}
	values := textchart.Resample(f.Times, f.WithBursts, f.Times[0], f.width-axisColumns)
	fit := func(lines int) []row { return rowsOf(plain, textchart.Chart(values, f.WithBursts.Peak(), lines)) }
	return &panel{rows: fit(tallestChart), fit: fit}
}

func (f topFrame) gauge(label string, used, total float64, format string, arguments ...any) row {
	var bar string
	if total > 0 && f.width >= minWidthForGraphics {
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
		last = gpu.Held.PeakIndex()
	}
	held, r := gpu.Held[last], f.Report.GPUNamed(gpu.Name)
	says := wording.GPUUse(*r, new(int64(held)))
	if r.SecondsLeft != nil && !f.IsOver {
		says += "; " + units.Duration(*r.SecondsLeft) + " left"
	}
	var accounts []report.Part
	for _, layer := range gpu.Layers {
		if layer.Bytes[last] > 0 {
			accounts = append(accounts, report.Part{Name: layer.Name, Bytes: int64(layer.Bytes[last])})
		}
	}
	parts := wording.GPUAccounts(accounts)
	if gpu.Used[last] > held+smallestShown {
		parts = append(parts, bytesOf(gpu.Used[last])+" in use in all")
	}
	if len(parts) > 0 {
		says += "; " + strings.Join(parts, ", ")
	}
	return f.gauge(gpu.ShortName, max(held, gpu.Used[last]), float64(gpu.TotalBytes), "%s", says)
}
