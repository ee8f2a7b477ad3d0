package text

import (
	"whymem/internal/analysis/report"
	"whymem/internal/units"
)

// Calls is the verdict on a stretch of repeated calls. It gives no rate in time, since their caller paces them.
func Calls(stretch report.Stretch, calls int64) string {
	var p page
	if stretch.Bytes == 0 {
		p.line("no lasting growth in %s calls", units.Count(calls))
		return p.String()
	}
	p.line("memory grows by %s per call: %s in %s calls", units.Bytes(stretch.BytesPerCall(calls)), units.Signed(stretch.Bytes), units.Count(calls))
	p.blank()
	for i, finding := range first(stretch.Findings, details[0].findings) {
		p.finding(i+1, finding, details[0])
	}
	return p.String()
}
