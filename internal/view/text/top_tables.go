package text

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/report"
	"whymem/internal/units"
	"whymem/internal/view/textchart"
)

func change(bytes float64) string {
	if math.Abs(bytes) < smallestShown {
		return ""
	}
	return units.Signed(int64(bytes))
}

func (f topFrame) spanHeading() string { return "in " + units.Duration(f.span) }

// sortKey orders a table: what grows by a visible share of the job, and then the rest by size. It is in whole MiB, so
// that like workers do not swap places at every frame.
func (f topFrame) sortKey(bytes, moved float64) int64 {
	const visibleShare = 0.02
	if total := f.Total[f.shown]; moved >= max(visibleShare*total, smallestShown) {
		bytes += total
	}
	return int64(bytes) / units.MiB
}

// table is a heading over entries, of which those that do not fit are summed up by rest.
func table(heading string, entries []row, rest func(from int) string) *panel {
	if len(entries) == 0 {
		return &panel{}
	}
	rows := append([]row{{dim, heading}}, entries...)
	return &panel{rows: rows, isSpaced: true, fit: func(lines int) []row {
		return append(rows[:lines-1:lines-1], row{plain, rest(lines - 2)})
	}}
}

func (f topFrame) ledger() *panel {
	const format, textColumns, longestSparkline = "%9s %9s  %-27s  %s", 50, 60
	if f.shown < 0 {
		return &panel{}
	}
	moved := func(l report.Layer) float64 { return l.Bytes[f.shown] - l.Bytes[f.since] }
	layers := slices.DeleteFunc(slices.Clone(f.Layers), func(l report.Layer) bool {
		return max(l.Bytes[f.shown], l.Bytes[f.since]) < smallestShown
	})
	slices.SortStableFunc(layers, func(a, b report.Layer) int {
		return cmp.Compare(f.sortKey(b.Bytes[f.shown], moved(b)), f.sortKey(a.Bytes[f.shown], moved(a)))
	})
	var entries []row
	for _, layer := range layers {
		name, sparkline := layer.Name, ""
		if layer.Key == string(ledger.Unexplained) && f.Recording.Header.NoProbe != "" {
			name = "heap, not split"
		}
		if f.width >= minWidthForGraphics {
			values := textchart.Resample(f.Times, layer.Bytes, f.Times[0], min(f.width-textColumns, longestSparkline))
			sparkline = textchart.Bars(values, f.Total.Peak(), 1)[0]
		}
		entries = append(entries, row{plain, fmt.Sprintf(format, bytesOf(layer.Bytes[f.shown]), change(moved(layer)), name, sparkline)})
	}
	return table(fmt.Sprintf("%9s %9s  kind of memory", "size", f.spanHeading()), entries, func(from int) string {
		var bytes, changed float64
		for _, layer := range layers[from:] {
			bytes, changed = bytes+layer.Bytes[f.shown], changed+moved(layer)
		}
		return fmt.Sprintf("%9s %9s  %d more kinds", bytesOf(bytes), change(changed), len(layers)-from)
	})
}

func (f topFrame) processes() *panel {
	const format = "%9s %9s %9s %7s  %s"
	if f.shown < 0 {
		return &panel{}
	}
	resident := map[int]int64{}
	for _, usage := range f.Recording.Samples[f.shown].Processes {
		resident[usage.ID] = usage.RSS()
	}
	own := func(p report.Process) float64 { return p.OwnAt(f.shown) }
	moved := func(p report.Process) float64 { return own(p) - p.OwnAt(f.since) }
	processes := slices.DeleteFunc(slices.Clone(f.Processes), func(p report.Process) bool {
		_, isThere := resident[p.ID]
		return !isThere
	})
	slices.SortStableFunc(processes, func(a, b report.Process) int {
		return cmp.Compare(f.sortKey(own(b), moved(b)), f.sortKey(own(a), moved(a)))
	})
	var entries []row
	for _, p := range processes {
		name := shortCommand(p.Command)
		if p.Target != "" {
			name = p.Target + " in " + p.Name
		} else if f.Recording.Processes[p.ID].Forked && p.ParentID != 0 {
			name = "fork of " + name
		}
		line := fmt.Sprintf(format, bytesOf(own(p)), change(moved(p)), units.Bytes(resident[p.ID]), fmt.Sprint(p.PID), name)
		entries = append(entries, row{plain, line})
	}
	heading := fmt.Sprintf(format, "own", f.spanHeading(), "RSS", "PID", units.Plural(len(processes), "process", "processes"))
	return table(heading, entries, func(from int) string {
		var bytes, rss, changed float64
		for _, p := range processes[from:] {
			bytes, rss, changed = bytes+own(p), rss+float64(resident[p.ID]), changed+moved(p)
		}
		return fmt.Sprintf(format, bytesOf(bytes), change(changed), bytesOf(rss), "", fmt.Sprint(len(processes)-from, " more processes"))
	})
}
