package diagnose

import (
	"whymem/internal/analysis/ledger"
	"whymem/internal/limit"
)

// Usage is the job's memory at each sample as a measure counts it, with the bursts between samples.
func Usage(l *ledger.Ledger, counts limit.Measure) ledger.Series {
	return usageOf(l, limit.Limit{Counts: counts})
}
