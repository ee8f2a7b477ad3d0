package rules

import (
	"fmt"
	"slices"

	"whymem/internal/analysis/engine"
	"whymem/internal/analysis/holders"
	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/libraries"
	"whymem/internal/analysis/report"
	"whymem/internal/analysis/trend"
)

const (
	// A process that uses a device for less than this share of the run, and less than this many seconds, may do no
	// more than load something.
	briefShare, briefSeconds = 0.25, 60
	// Loading a model raises memory in at least this share of the readings; a leak of whole models rests between them.
	rampShare = 2.0 / 3
	// A rise of fewer seconds may be one forward pass, such as the first, in which a batch that is too large fails.
	shortestRise = trend.ShortestJudged / 2
)

// deviceGrowth judges one track of a usage, and reports whether its growth is enough for a finding.
func (g deviceRule) deviceGrowth(t *ledger.GPUUsage, track ledger.Track, smallest float64) (trend.Trend, bool) {
	track = g.judgedPart(t, track)
	seconds, failed := track.Seconds(), g.RanOutOn(t.GPU)
	if seconds < trend.ShortestJudged || !failed && seconds < min(briefShare*g.pass.JudgedSeconds(), briefSeconds) && !g.runsModel(t) {
		return trend.Trend{}, false
	}
	if failed && (libraries.LoadsModel(g.Frames.Stack(g.Failure.Stack)) && isRamp(track) || g.isOneForwardPass(t)) {
		return trend.Trend{}, false
	}
	clock := g.WithoutPauses(track.Times)
	threshold := max(smallest, trend.FindingShare*max(trend.Usual(t.Driver.Times, t.Driver.Bytes), trend.Usual(t.Reserved.Times, t.Reserved.Bytes)))
	whole := deviceTrend(clock, track.Bytes, 0)
	hasLasted := func(t trend.Trend) bool { return t.Ongoing && t.Growth >= shortestRise*t.Rate }
	// However small its share, growth has filled the device if the request might have fitted without it.
	hasFilled := failed && whole.Growth >= g.Failure.Shortfall()-max(g.Failure.Slack, 0)
	if hasLasted(whole) && whole.Growth >= smallest && (whole.Growth >= threshold || hasFilled || whole.Steady && seconds >= trend.LongRun) {
		return whole, true
	}
	for span := seconds / trend.Zoom; failed && span >= trend.ShortestJudged; span /= trend.Zoom {
		first := track.Index(track.Times[len(track.Times)-1] - span)
		if closer := deviceTrend(clock, track.Bytes, first); len(clock)-first >= trend.MinZoomedSamples && hasLasted(closer) && closer.Growth >= threshold {
			return closer, true
		}
	}
	return whole, false
}

// isOneForwardPass reports whether most of the tensors that stayed were held by the pass that made them, still running.
func (g deviceRule) isOneForwardPass(t *ledger.GPUUsage) bool {
	var balance int64
	for _, holding := range t.Survivors {
		if libraries.IsOfForwardPass(holding.Path, g.Frames.Stack(holding.Stack)) {
			balance += holding.Bytes
		} else {
			balance -= holding.Bytes
		}
	}
	return balance > 0
}

// judgedPart keeps the idle end of a running job, which is not growing now.
func (g deviceRule) judgedPart(t *ledger.GPUUsage, track ledger.Track) ledger.Track {
	if g.pass.Job.End != report.Running {
		track = t.BeforeTeardown(track)
	}
	return t.AfterStartUp(track)
}

// runsModel reports whether a usage is known to be more than a load.
func (g deviceRule) runsModel(t *ledger.GPUUsage) bool {
	return t.FirstStep > 0 || slices.ContainsFunc(t.Survivors, func(holding ledger.Holding) bool {
		return libraries.MakerOf(g.Frames.Stack(holding.Stack)) == libraries.Activations
	})
}

// deviceTrend allows for readings that each catch a step at another point. Few of them catch its trough, so the floor
// can rise by luck; a leak lifts the high readings as well.
func deviceTrend(clock []float64, bytes ledger.Series, first int) trend.Trend {
	t := trend.Of(clock, bytes, first, trend.Noise)
	if t.Teeth < t.Growth/4 || t.Growth == 0 {
		return t
	}
	upperQuartile := func(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)*3/4] }
	third := (t.Last - first + 3) / 3
	// An even leak lifts them by two thirds of its growth.
	if upperQuartile(bytes[t.Last+1-third:t.Last+1])-upperQuartile(bytes[first:first+third]) < t.Growth/3 {
		return trend.Trend{}
	}
	return t
}

func isRamp(track ledger.Track) bool {
	var rises, since int
	for i := 1; i < len(track.Bytes); i++ {
		if track.Bytes[i] > track.Bytes[i-1] {
			rises++
		}
		if rises > 0 {
			since++
		}
	}
	return float64(rises) >= rampShare*float64(since)
}

// deviceRetention collects the growth of the usages that share a finding.
type deviceRetention struct {
	*retention
	byDevice map[*ledger.GPU]engine.DeviceShare
	evidence []string
}

func newDeviceRetention() *deviceRetention {
	return &deviceRetention{retention: newRetention(), byDevice: map[*ledger.GPU]engine.DeviceShare{}}
}

// collect counts the growth of a track, and adds it to a finding if it is one.
func (g deviceRule) collect(r *deviceRetention, t *ledger.GPUUsage, what string, found trend.Trend, isFinding bool) (growth float64) {
	g.result.DeviceGrowth[t.GPU] += found.Growth
	if !isFinding {
		return 0
	}
	share := r.byDevice[t.GPU]
	r.bytes += found.Growth
	r.byDevice[t.GPU] = engine.DeviceShare{Bytes: share.Bytes + found.Growth, Rate: share.Rate + found.Rate}
	if len(r.evidence) < holders.MaxNamed {
		r.evidence = append(r.evidence, fmt.Sprintf("on %s, %s of process %d rose from %s to %s",
			t.GPU.Label(), what, t.Process.PID, size(found.From), size(found.To)))
	}
	return found.Growth
}
