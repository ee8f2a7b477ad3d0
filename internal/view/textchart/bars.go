// Package textchart draws with block characters, for a terminal and for Markdown's code blocks. Its lines hold the
// job's text as it came, so the caller must scrub them.
package textchart

import (
	"fmt"
	"math"
	"strings"

	"whymem/internal/units"
)

var blocks = []rune(" ▁▂▃▄▅▆▇█")

// Resample splits the time from start to the last sample into columns, and gives each the largest of its values.
// A column with no sample repeats the value before it.
func Resample(times, values []float64, start float64, count int) []float64 {
	columns, next := make([]float64, max(count, 0)), 0
	for i := range columns {
		columns[i] = values[max(next-1, 0)]
		until := start + (times[len(times)-1]-start)*float64(i+1)/float64(count)
		for from := next; next < len(times) && (times[next] <= until || i == count-1); next++ {
			if next == from || values[next] > columns[i] {
				columns[i] = values[next]
			}
		}
	}
	return columns
}

// Bars draws columns on a scale from zero to top, so that a level job looks level. The top line comes first.
func Bars(columns []float64, top float64, height int) (lines []string) {
	levels := float64(len(blocks) - 1)
	for row := height - 1; row >= 0; row-- {
		var line strings.Builder
		for _, value := range columns {
			level := math.Ceil(value/max(top, 1)*float64(height)*levels) - float64(row)*levels
			line.WriteRune(blocks[int(min(max(level, 0), levels))])
		}
		lines = append(lines, line.String())
	}
	return lines
}

// Chart is Bars with an axis on the left.
func Chart(columns []float64, top float64, height int) []string {
	labels := map[int]string{height - 1: "0", 0: units.Bytes(int64(top))}
	lines := Bars(columns, top, height)
	for i, line := range lines {
		lines[i] = fmt.Sprintf("%9s ┤%s", labels[i], line)
	}
	return lines
}
