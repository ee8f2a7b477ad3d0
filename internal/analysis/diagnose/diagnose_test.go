package diagnose

import (
	"whymem/internal/analysis/report"
	"whymem/internal/record"
	"whymem/internal/record/recordtest"
	"whymem/internal/view/wording"
)

var (
	job, endedWith, level = recordtest.OneLine, recordtest.Ended, recordtest.Level
	ram, container        = recordtest.RAM, recordtest.Container
)

// worded is the report as users get it.
func worded(recording *record.Recording) *report.Report {
	return wording.Complete(Diagnose(recording, Liveness{}))
}
