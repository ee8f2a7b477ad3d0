package diagnose

import (
	"slices"

	"whymem/internal/ledger"
	"whymem/internal/trend"
)

// startupEnd returns the sample at which the imports that begin the job are over.
func startupEnd(l *ledger.Ledger) int {
	// Imports pause for this long at most: a share of the run, since slow file systems make both longer.
	const shortestGap, gapShare = 0.7, 0.05
	imported, gap := l.Sum(l.Select(ledger.Imported)), max(shortestGap, gapShare*l.Duration())
	end, level := 0, 0.0
	for i := range imported {
		if level > 0 && l.Times[i]-l.Times[end] > gap || l.Times[i] > l.Duration()/2 && level == 0 {
			break
		}
		if imported[i] >= level+noise {
			end, level = i, imported[i]
		}
	}
	return end
}

// teardownStart returns the last sample before the memory in use falls for good. What is freed after that turns
// into slack, and must not pass for growth.
func (a *analysis) teardownStart() int {
	inUse := a.Sum(a.Select(ledger.Live, ledger.Imported))
	return a.first + trend.BeforeTeardown(a.clock[a.first:], inUse[a.first:], smallestJudgedSite)
}

func jobClock(l *ledger.Ledger) []float64 {
	clock := slices.Clone(l.Times)
	for _, census := range l.Censuses {
		for i, time := range l.Times {
			// Nearly all of the pause, so that its samples stay in order.
			clock[i] -= 0.99 * min(max(time-(census.Time-census.Pause), 0), max(census.Pause, 0))
		}
	}
	// The pauses of two processes can overlap.
	for i := 1; i < len(clock); i++ {
		clock[i] = max(clock[i], clock[i-1])
	}
	return clock
}
