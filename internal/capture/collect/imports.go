package collect

import (
	"time"

	"whymem/internal/analysis/trend"
	"whymem/internal/capture/heap"
)

// Imports take seconds, and all that they add is footprint. So they are read at every third tick. The ticks between
// remain, since the first line after an import must be read at once: it may fill a library's pool.

const importPatience = 0.25

// isAmidImports reports whether only imports have moved the job since its last reading, and still run at this monotonic time.
func (c *Collector) isAmidImports(now time.Duration) bool {
	var imported, others int64
	for _, p := range c.heap.Processes {
		moved := distance(p.Stat.Resident, p.StatAtStatus.Resident)
		if p.IsInImport(now) {
			imported += moved
		} else {
			others += moved
		}
	}
	isMinor := imported > 0 && imported < trend.SmallestFinding && others < heap.SmallestDrift
	return isMinor && c.readingMayWait(importPatience) && !c.needsDetail() && !c.isNearLimit()
}
