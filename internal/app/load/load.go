// Package load is the one way from recordings to a report.
package load

import (
	"whymem/internal/analysis/diagnose"
	"whymem/internal/analysis/ranks"
	"whymem/internal/analysis/report"
	"whymem/internal/record"
	"whymem/internal/view/wording"
)

// Report diagnoses one recording, with any ranks inside it, and adds the sentences.
func Report(recording *record.Recording, liveness diagnose.Liveness) *report.Report {
	return wording.Complete(ranks.Diagnose(recording, liveness))
}
