package diagnose

import (
	"maps"
	"slices"

	"whymem/internal/analysis/ending"
	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/report"
	"whymem/internal/analysis/trend"
	"whymem/internal/analysis/wrapper"
	"whymem/internal/record"
)

func (d *diagnosis) describeConditions() {
	c := report.Conditions{
		Relief: d.FirstAction(record.Relieved), Interrupt: d.FirstAction(record.Interrupted),
		Stop: d.FirstAction(record.Signaled), Kill: d.FirstAction(record.Killed), End: d.End, OwnFault: ending.OwnFault(d.Ledger, d.Job),
		NoProbe: d.Header.NoProbe, NoPagemap: d.Header.NoPagemap, IsHidden: d.Header.Attached != nil && d.Header.Attached.Hidden,
		WasLeftRunning: d.Departure != nil && d.Departure.JobRuns, IsTruncated: d.Truncated, DamagedBytes: d.Damaged,
		Interval: d.CoarsestInterval(), Driver: d.driverGaps(),
	}
	// A lean reader's verdict is short, and names the command that gives the full one.
	if d.Budget != record.Lean {
		c.ThinnedSamples = d.Downsampled.Samples
	}
	for _, group := range d.Groups {
		for _, member := range group.Members {
			if member.Python != "" && !member.HasStacks && !slices.Contains(c.PythonsWithoutLines, member.Python) {
				c.PythonsWithoutLines = append(c.PythonsWithoutLines, member.Python)
			}
			c.IsOverflowed = c.IsOverflowed || member.Overflowed
		}
	}
	for _, applied := range d.Header.Limits {
		c.Limits = append(c.Limits, report.Limit{Limit: applied, UsedBytes: int64(d.Usage(applied.Counts).Peak())})
	}
	d.report.Conditions = c
	d.describeCensuses()
}

func (d *diagnosis) describeCensuses() {
	cost, c := &d.report.Census, &d.report.Conditions
	cost.Count, cost.PauseSeconds, cost.LongestPauseSeconds = d.Downsampled.Censuses, d.Downsampled.Pause, d.Downsampled.LongestPause
	for _, census := range d.Censuses {
		cost.Count++
		cost.PauseSeconds += census.Pause
		cost.LongestPauseSeconds = max(cost.LongestPauseSeconds, census.Pause)
		if census.IsOfVariables && census.Status == record.OutOfTime {
			continue // it is tried again in a snapshot
		}
		if !census.Status.HasResults() {
			cost.Unfinished++
		}
		if census.Status == record.Crashed || census.Status == record.Stuck {
			c.FailedCensuses = append(c.FailedCensuses, census)
		}
		c.LastCensus = census.Status
	}
}

func (d *diagnosis) driverGaps() report.DriverGaps {
	gaps := report.DriverGaps{Trouble: d.GPU.Driver.Trouble}
	if samples := d.GPU.Samples; len(samples) > 0 {
		gaps.LastReading = new(samples[len(samples)-1].Time)
	}
	// The driver may lack the time to give a brief one's size.
	isSizedOrBrief := func(t *ledger.GPUUsage) bool { return len(t.Driver.Times) > 0 || t.To-t.From < trend.ShortestJudged }
	for _, gpu := range d.gpus.GPUs {
		switch {
		case gpu.Trouble != "" && (len(gpu.Usages) > 0 || len(d.report.GPUs) == 0 && d.gpus.LoadsDriver()):
			gaps.Unreadable = append(gaps.Unreadable, report.DeviceTrouble{Name: gpu.Label(), Trouble: gpu.Trouble})
		case d.gpus.MayUse(gpu):
			gaps.Unattributed = append(gaps.Unattributed, gpu.Label())
		case len(gpu.Usages) > 0 && len(gpu.Readings) > 0 && !slices.ContainsFunc(gpu.Usages, isSizedOrBrief):
			gaps.Unsized = append(gaps.Unsized, gpu.Label())
		}
	}
	return gaps
}

// A script that spends this share of its time waiting for a container, or for srun, does its work there.
const unseenShare = 0.5

// describeUnseen keeps a job from being called healthy when all that whymem saw was the client that started it.
func (d *diagnosis) describeUnseen() {
	program, isWaiting := "", make([]bool, len(d.Times))
	for _, id := range slices.Sorted(maps.Keys(d.Members)) {
		member := d.Members[id]
		if w := wrapper.Of(member.Command); w != nil && w.HidesJob {
			program = w.Program
			for i := range member.Own {
				isWaiting[member.First+i] = true
			}
		}
	}
	var waited float64
	for i := 1; i < len(d.Times); i++ {
		if isWaiting[i] {
			waited += d.Times[i] - d.Times[i-1]
		}
	}
	isMostlyUnseen := waited > unseenShare*d.Duration()
	if w := wrapper.Of(d.Header.Command); w != nil && w.HidesJob {
		program, isMostlyUnseen = w.Program, true
	}
	r := d.report
	r.Conditions.UnseenBy = program
	if program != "" && isMostlyUnseen && r.Verdict != report.Problem {
		r.Verdict, r.Job.IsUnseen = report.Inconclusive, true
	}
}
