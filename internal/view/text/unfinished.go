package text

import (
	"time"

	"whymem/internal/analysis/report"
	"whymem/internal/scrub"
	"whymem/internal/units"
)

// Unfinished tells a restarted job's log of the run that was cut off, and counts the older ones that were too.
// The recording is "" if it has been deleted.
func Unfinished(r *report.Report, started time.Time, recording string, older int) string {
	var p page
	p.line("whymem: an earlier run, begun on %s at %s, left its recording unfinished after %s",
		r.Job.Host, started.UTC().Format(time.RFC3339), units.Duration(r.Job.DurationSeconds))
	if !r.Job.OutOfMemory {
		p.item("end", first(r.Notes, 1)...)
	}
	p.item("seen", r.Headline)
	for _, finding := range first(r.Findings, 1) {
		p.finding(1, finding, detail{remedies: 1})
	}
	if older > 0 {
		p.item("also", units.Plural(older, "older recording is", "older recordings are")+" unfinished")
	}
	if recording != "" {
		p.item("next", "whymem report "+scrub.ShellLine([]string{recording}))
	}
	return p.String()
}
