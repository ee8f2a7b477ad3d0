package diagnose

import (
	"whymem/internal/analysis/report"
	"whymem/internal/record"
	"whymem/internal/view/wording"
)

// worded is the report as users get it.
func worded(recording *record.Recording, liveness Liveness) *report.Report {
	return wording.Complete(Diagnose(recording, liveness))
}
