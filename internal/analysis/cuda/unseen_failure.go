package cuda

import (
	"slices"

	"whymem/internal/analysis/ledger"
	"whymem/internal/record"
)

const (
	// A device is full with less than this share of it free, or than the smallest context takes.
	fullShare = 0.02
	// A process that fails within this many seconds of a refused allocation most likely failed of it. Writing a
	// traceback and shutting down workers take a while.
	dyingSeconds = 10
)

// inferFailure looks for an error that was caught, or raised where the agent was not, in a job that then failed.
func (g *Facts) inferFailure() *Failure {
	if !g.HasFailed() {
		return nil
	}
	var found *Failure
	for _, t := range g.GPUUsages() {
		if t.To < g.End.Time-dyingSeconds-g.readingInterval() {
			continue
		}
		f := newFailure(record.GPUFailure{Time: t.To, Process: t.Process.ID})
		f.GPU, f.Usage = t.GPU, t
		if refused := LastRefusal(t); refused >= 0 && refused >= t.To-dyingSeconds {
			f.Time = refused
			if peak := t.AtPeak; peak != nil && peak.Refused > 0 {
				f.Stack, f.Request = peak.Stack, float64(peak.Refused)
				f.Allocated, f.Slack = float64(peak.Allocated), float64(max(peak.Reserved-peak.Allocated, 0))
			}
			return f
		}
		if last := len(t.Driver.Times) - 1; last > 0 && t.Driver.Bytes[last] < t.Driver.Bytes[last-1] {
			f.Time = t.Driver.Times[last-1] // it had begun to free
		}
		// A device that is full of torch's cache has room, and one that was full for long is meant to be.
		room := t.GPU.Free(f.Time) + max(t.At(f.Time).Slack, 0)
		wasFull := t.GPU.Free(f.Time) >= t.GPU.Free(max(f.Time-dyingSeconds, t.From)) && f.Time-t.From > dyingSeconds
		if found == nil && t.GPU.Free(f.Time) >= 0 && room < max(fullShare*float64(t.GPU.Total), SmallestContext) && !wasFull {
			found, f.IsGuess = f, true
		}
	}
	return found
}

// readingInterval is the time between the last two readings of the driver.
func (g *Facts) readingInterval() float64 {
	if samples := g.GPU.Samples; len(samples) > 1 {
		return samples[len(samples)-1].Time - samples[len(samples)-2].Time
	}
	return 0
}

// LastRefusal is the time of the last reading that counted a new out-of-memory error, or record.Unknown.
func LastRefusal(t *ledger.GPUUsage) float64 {
	for i, usage := range slices.Backward(t.Torch) {
		if usage.Failures > 0 && (i == 0 || usage.Failures > t.Torch[i-1].Failures) {
			return t.Allocated.Times[i]
		}
	}
	return record.Unknown
}
