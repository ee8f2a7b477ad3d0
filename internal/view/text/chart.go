package text

import (
	"math"

	"whymem/internal/analysis/report"
	"whymem/internal/units"
)

const (
	chartColumns = 40
	chartRows    = 3
)

var bars = []rune(" ▁▂▃▄▅▆▇█")

// chart draws the job's total from zero, so that a level job looks level, with a caption beside each row.
func (p *page) chart(timeline []report.Point, captions [chartRows]string) {
	var columns [chartColumns]float64
	var top float64
	end := timeline[len(timeline)-1].Seconds
	next := 0
	for i := range columns {
		// A column with no point of its own continues the last.
		columns[i] = float64(timeline[max(next-1, 0)].Bytes)
		for first := next; next < len(timeline) && (i == chartColumns-1 || timeline[next].Seconds <= end*float64(i+1)/chartColumns); next++ {
			if bytes := float64(timeline[next].Bytes); next == first || bytes > columns[i] {
				columns[i] = bytes
			}
		}
		top = max(top, columns[i], 1)
	}
	levels := float64(len(bars) - 1)
	labels := [chartRows]string{0: units.Bytes(int64(top)), chartRows - 1: "0"}
	for row := range chartRows {
		var line []rune
		for _, bytes := range columns {
			height := math.Ceil(bytes/top*chartRows*levels) - float64(chartRows-1-row)*levels
			line = append(line, bars[int(min(max(height, 0), levels))])
		}
		p.line("%9s ┤%s  %s", labels[row], string(line), captions[row])
	}
}
