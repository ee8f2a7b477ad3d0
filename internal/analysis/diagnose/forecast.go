package diagnose

import (
	"math"
	"slices"

	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/report"
	"whymem/internal/analysis/trend"
	"whymem/internal/limit"
)

const (
	// A running job gets a time to the limit only if that is within this many times as long as it has been seen to grow.
	// The first holds until trend.LongRun, since the growth may be a warm-up.
	horizon, longHorizon = 10, 100
	// Growth that slows would show its level in a run this many times as long.
	longerRun = 4
)

func isReusable(f report.Finding) bool { return (f.Traits.IsRelievable || f.IsBounded) && !f.GoesOn() }

// growing is the memory of the findings that go on. The job's total would hide a leak that is still filling free heap.
// It is nil unless they are all accounts of anonymous memory, which every limit counts alike.
func (d *diagnosis) growing() (sum ledger.Series) {
	for i, finding := range d.findings {
		if f := d.report.Findings[i]; !f.GoesOn() || f.IsOnGPU() {
			continue
		} else if f.Traits.Memory != report.AnonymousPages || f.Traits.AddsProcesses || len(finding.Claims.Accounts) == 0 {
			return nil
		} else if sum == nil {
			sum = d.NewSeries()
		}
		for _, account := range d.Accounts {
			sum.AddScaled(account.Bytes, finding.Claims.Accounts[account])
		}
	}
	return sum
}

// outlook is that of some usage, or nil unless a finding makes it grow. Slack, garbage and bounded caches count only if
// they would fill the room in less time than they have been seen to grow.
func (d *diagnosis) outlook(counts limit.Measure, usage ledger.Series, room float64) *trend.Outlook {
	findings := slices.DeleteFunc(d.report.HostFindings(), func(f report.Finding) bool { return !f.GoesOn() })
	if d.report.Host.BytesPerSecond > 0 && slices.ContainsFunc(d.report.Findings, isReusable) {
		if t := d.TrendOf(usage); t.Ongoing && room <= t.Outlook.Rate.Likely*t.Outlook.Seconds {
			return &t.Outlook
		}
	}
	if len(findings) == 0 {
		return nil
	}
	if own := d.growing(); own != nil && counts != limit.TmpfsFiles {
		usage = own
	} else if findings[0].Traits.IsOfPeaks {
		usage = usage.Ceiling(d.First)
	}
	if t := d.TrendOf(usage); t.Ongoing && t.Growth >= trend.SmallestFinding/2 && t.Outlook.Rate.Likely > 0 {
		return &t.Outlook
	}
	return nil
}

func (d *diagnosis) forecastFor(usage ledger.Series, outlook *trend.Outlook) *report.Forecast {
	forecast := &report.Forecast{Shape: report.Shapes[outlook.Shape], BytesPerSecond: outlook.Rate.Likely}
	switch outlook.Shape {
	case trend.Levelling:
		forecast.LevelBytes = &[2]int64{int64(usage.Peak() + outlook.Room.Low), int64(usage.Peak() + outlook.Room.High)}
	case trend.Slowing:
		forecast.RunForSeconds = math.Round(longerRun * d.Duration())
	}
	return forecast
}

// addTimeLeft gives a limit the time in which some room is used up, as far as the evidence goes.
func (d *diagnosis) addTimeLeft(to *report.Limit, forecast *report.Forecast, outlook *trend.Outlook) {
	room, rate := float64(to.RoomBytes), outlook.Rate
	if outlook.Shape != trend.Lasting && outlook.Room.Low < room {
		return
	}
	needed := room / rate.Likely / horizon
	if needed > trend.LongRun {
		needed = max(trend.LongRun, room/rate.Likely/longHorizon)
	}
	if !d.Job.HasEnded() && outlook.Seconds < needed {
		forecast.RunForSeconds = math.Ceil(d.Duration() - outlook.Seconds + needed)
		return
	}
	left := func(rate float64) float64 { return report.WholeSecondsLeft(room/rate, to.UsedBytes >= to.Bytes) }
	// A rate that may be nothing would give a range without end.
	to.SecondsLeft, to.SecondsLeftRange = new(left(rate.Likely)), &[2]float64{left(rate.High), left(max(rate.Low, rate.Likely/horizon))}
}

// describeLimit finds the limit that was reached, or else the one that the growth would reach first, or else the one with
// the least room. /dev/shm counts only when it is the job that fills it.
func (d *diagnosis) describeLimit() {
	r := d.report
	if reached := d.Job.Death.Reached(); reached != nil {
		r.Limit = &report.Limit{Limit: *reached, UsedBytes: int64(d.Usage(reached.Counts).Peak())}
		return
	}
	soonest, tightest := math.Inf(1), math.Inf(1)
	fillsShm := slices.ContainsFunc(r.Findings, func(f report.Finding) bool { return f.Traits.Memory == report.SharedPages })
	for _, applied := range d.Header.Limits {
		if len(d.Times) == 0 || (applied.Kind == limit.SharedMemory && !fillsShm) {
			continue
		}
		usage := d.Usage(applied.Counts)
		// It is the peaks that reach a limit, and not the floor.
		room := max(d.Headroom(applied, usage, usage.PeakIndex()), 0)
		candidate := &report.Limit{Limit: applied, UsedBytes: int64(usage.Peak()), RoomBytes: int64(room)}
		if outlook := d.outlook(applied.Counts, usage, room); outlook != nil {
			if left := room / outlook.Rate.Likely; left < soonest {
				soonest, r.Limit, r.Forecast = left, candidate, d.forecastFor(usage, outlook)
				d.addTimeLeft(candidate, r.Forecast, outlook)
			}
		} else if math.IsInf(soonest, 1) && room < tightest && applied.Kind != limit.SharedMemory {
			tightest, r.Limit = room, candidate
		}
	}
}

// stayed is a large rise of the job's floor, which is worth stating even if it has ended.
func (d *diagnosis) stayed() int64 {
	const largeShare = 0.25
	if len(d.Times) == 0 {
		return 0
	}
	if rise := d.TrendOf(d.Total).Rise; rise >= max(2*trend.SmallestFinding, largeShare*d.Total.Peak()) {
		return int64(rise)
	}
	return 0
}
