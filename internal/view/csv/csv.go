// Package csv writes the ledger over time as a table: a row for each sample, and a column for each account.
package csv

import (
	"encoding/csv"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"whymem/internal/analysis/compare"
	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/report"
	"whymem/internal/record"
	"whymem/internal/view/wording"
)

// column has a cell for each sample of one run. A value that is not known is "".
type column struct {
	name string
	cell func(at int) string
}

// Write writes the runs one after another, under the columns that any of them has.
func Write(out io.Writer, runs []compare.Input) error {
	var header []string
	tables := make([][]column, len(runs))
	for i, run := range runs {
		tables[i] = slices.Concat(hostColumns(run.Report), gpuColumns(run.Report.Timeline()))
		for _, column := range tables[i] {
			if !slices.Contains(header, column.name) {
				header = append(header, column.name)
			}
		}
	}
	writer := csv.NewWriter(out)
	if err := writer.Write(append(header, "run")); err != nil {
		return err
	}
	for i, label := range wording.RunLabels(runs) {
		places := make([]int, len(tables[i]))
		for n, column := range tables[i] {
			places[n] = slices.Index(header, column.name)
		}
		row := append(make([]string, len(header)), text(label))
		for at := range runs[i].Report.Timeline().Times {
			for n, column := range tables[i] {
				row[places[n]] = column.cell(at)
			}
			if err := writer.Write(row); err != nil {
				return err
			}
		}
	}
	writer.Flush()
	return writer.Error()
}

// text keeps a spreadsheet from running a label as a formula. Where the list separator is a semicolon, a cell also
// begins after each of those.
func text(label string) string {
	parts := strings.Split(label, ";")
	for i, part := range parts {
		if strings.IndexAny(strings.TrimLeft(part, ` "`), "=+-@＝＋－＠") == 0 {
			parts[i] = "'" + part
		}
	}
	return strings.Join(parts, ";")
}

func number(value float64) string {
	if value < 0 {
		return ""
	}
	return strconv.FormatFloat(math.Round(value), 'f', 0, 64)
}

func series(name string, values ledger.Series) column {
	return column{name, func(at int) string {
		if at < 0 || at >= len(values) {
			return ""
		}
		return number(values[at])
	}}
}

func bytesName(keys ...string) string {
	return strings.ReplaceAll(strings.Join(keys, "_"), "-", "_") + "_bytes"
}

// layerColumns rounds the edges of the stack, and not the layers, so that the whole numbers add up to the total.
func layerColumns(layers []report.Layer, total ledger.Series, prefix ...string) (columns []column) {
	edge, rounded := make(ledger.Series, len(total)), make(ledger.Series, len(total))
	for i, layer := range layers {
		edge.Add(layer.Bytes)
		values := make(ledger.Series, len(total))
		for at := range values {
			top := min(math.Round(edge[at]), math.Round(total[at]))
			if i == len(layers)-1 {
				top = math.Round(total[at])
			}
			values[at], rounded[at] = top-rounded[at], top
		}
		columns = append(columns, series(bytesName(append(prefix, layer.Key)...), values))
	}
	return columns
}

func hostColumns(r *report.Report) []column {
	c := r.Timeline()
	charged := slices.Clone(c.Charged)
	for at := range charged {
		if charged[at] == 0 {
			charged[at] = record.Unknown
		}
	}
	var limit string
	if r.Limit != nil {
		limit = number(float64(r.Limit.Bytes))
	}
	return slices.Concat([]column{
		{"seconds", func(at int) string { return strconv.FormatFloat(c.Times[at], 'f', 3, 64) }},
		{"time", func(at int) string {
			return c.Started.Add(time.Duration(c.Times[at] * float64(time.Second))).UTC().Format("2006-01-02T15:04:05.000Z")
		}},
		series("total_bytes", c.Total),
	}, layerColumns(c.Layers, c.Total), []column{
		series("peak_bytes", c.WithBursts), series("summed_rss_bytes", c.SummedRSS), series("cgroup_bytes", charged),
		series("against_limit_bytes", c.AgainstLimit), {"limit_bytes", func(int) string { return limit }},
		series("processes", c.ProcessCounts()), series("steps", c.Steps),
	})
}

func gpuColumns(c *report.Timeline) []column {
	if len(c.GPUs) == 0 {
		return nil
	}
	columns := []column{series("gpu_bytes", c.OnGPUs().Bytes)}
	for _, gpu := range c.GPUs {
		own := append([]column{series(bytesName(gpu.Key), gpu.Held)}, layerColumns(gpu.Layers, gpu.Held, gpu.Key)...)
		if gpu.IsUnknown {
			for i := range own {
				own[i] = series(own[i].name, nil)
			}
		}
		columns = append(append(columns, own...), series(bytesName(gpu.Key, "device_used"), gpu.Used))
	}
	readings := c.GPUReadings()
	for i, byReading := range columns {
		columns[i].cell = func(at int) string { return byReading.cell(readings[at]) }
	}
	return columns
}
