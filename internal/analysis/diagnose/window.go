package diagnose

import (
	"slices"

	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/trend"
	"whymem/internal/limit"
	"whymem/internal/record"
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
	return min(a.first+trend.BeforeTeardown(a.clock[a.first:], inUse[a.first:], smallestJudgedSite), a.stallStart(), a.stopStart())
}

// stopStart returns the sample at which whymem or the kernel told the job to stop, or else the last. A job that then
// saves its state, or is slow to die, has not stopped growing of itself.
func (a *analysis) stopStart() int {
	if stop := actionOf(a.Ledger, record.Signaled); stop != nil {
		return max(a.Index(stop.Time), a.first)
	}
	if victim := a.death.victim; victim != nil {
		return max(a.Index(victim.KilledAt), a.first)
	}
	return max(len(a.Times)-1, 0)
}

// stallStart returns the sample at which a job that the kernel killed had met its limit, or else the last. The kernel
// first evicts the job's own code, and the job then crawls, which is not its growth having stopped. The same goes for a
// job that passes memory.high.
func (a *analysis) stallStart() int {
	// A job that stood for longer than this many times its rise was level, and a level within this share is a stall.
	const longestStall, stallShare = 2, 0.02
	met, last := a.death.limit, a.stopStart()
	if high := slices.IndexFunc(a.Header.Limits, func(l limit.Limit) bool { return l.Kind == limit.High }); met == nil && high >= 0 {
		met = &a.Header.Limits[high]
	}
	if met == nil || met.Counts != limit.Unreclaimable || met.Kind == limit.Given || len(a.Times) == 0 {
		return last
	}
	usage := a.usage(*met)
	full := (1 - stallShare) * usage[a.first:].Peak()
	at := a.first + slices.IndexFunc(usage[a.first:], func(bytes float64) bool { return bytes >= full })
	rise, isAtLimit := a.Times[at]-a.Times[a.first], headroomOf(a.Ledger, *met, usage, at) <= nearLimitShare*float64(met.Bytes)
	// Just below memory.high nothing holds a job back, so one that stands there has stopped of itself.
	isHeldBack := met.CanKill() || usage.Peak() >= (1-stallShare)*float64(met.Bytes)
	if isAtLimit && isHeldBack && rise >= shortestJudged && a.Times[last]-a.Times[at] <= longestStall*rise {
		return at
	}
	return last
}

func withoutPauses(l *ledger.Ledger, times []float64) []float64 {
	clock := slices.Clone(times)
	for _, census := range l.Censuses {
		for i, time := range times {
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
