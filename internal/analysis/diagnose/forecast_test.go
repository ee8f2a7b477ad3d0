package diagnose_test

import (
	"math"
	"strings"
	"testing"

	"whymem/internal/analysis/diagnose"
	"whymem/internal/analysis/report"
	"whymem/internal/app/load"
	"whymem/internal/record"
	rt "whymem/internal/record/recordtest"
	"whymem/internal/units"
)

func jobOf(seconds float64, process rt.Process) rt.Job {
	return rt.Job{Times: rt.Every(seconds/400, seconds), Processes: []rt.Process{process}}
}

func holding(mib ...rt.Curve) rt.Process {
	return rt.Process{Blocks: []rt.Block{{Site: rt.Site{Line: 7}, MiB: rt.Sum(mib...), Held: []rt.Held{rt.Global("cache", 1)}}}}
}

func filling(mib, decay float64) rt.Curve {
	return func(time float64) float64 { return -mib * math.Expm1(-time/decay) }
}

func finished(job rt.Job) *report.Report {
	job.End = &record.End{}
	return load.Report(job.Record(), diagnose.Liveness{})
}

func running(job rt.Job) *report.Report {
	return load.Report(job.Record(), diagnose.Liveness{Recorder: true, Job: true})
}

func TestForecastGoesAsFarAsTheEvidence(t *testing.T) {
	steps := func(time float64) float64 { return 5 * time * math.Floor(2*math.Mod(time, 3)/3) }
	for name, c := range map[string]struct {
		report       *report.Report
		says         string
		forecastsEnd bool
	}{
		"a leak that has ended with its job": {finished(jobOf(60, holding(rt.Ramp(0, 5)))), "if the job ran on", true},
		"its first minute":                   {running(jobOf(60, holding(rt.Ramp(0, 5)))), "too early to say whether that lasts", false},
		"a slower one's":                     {running(jobOf(600, holding(rt.Ramp(0, 0.5)))), "too early to say whether that lasts", false},
		"its first ten minutes":              {running(jobOf(600, holding(rt.Ramp(0, 5)))), "at this rate", true},
		"a fast one's first minute":          {running(jobOf(60, holding(rt.Ramp(0, 200)))), "at this rate", true},
		"a cache that is nearly full":        {finished(jobOf(60, holding(filling(300, 26)))), "levelling off at", false},
		"a cache that has begun to fill":     {finished(jobOf(60, holding(filling(900, 90)))), "too early to say how far", false},
		"a leak under a warm-up":             {finished(jobOf(600, holding(filling(300, 50), rt.Ramp(0, 0.5)))), "if the job ran on", true},
		"slack":                              {finished(jobOf(60, rt.Process{Slack: rt.Ramp(0, 5)})), "memory grew by", false},
		"rising peaks":                       {finished(jobOf(60, holding(steps))), "the peak of each step grew", true},
		"a leak that begins late":            {finished(jobOf(100, holding(rt.Level(200), rt.Rise(140, 93, 100)))), "at 1.2 GiB/min", true},
		"the same in a job that runs":        {running(jobOf(100, holding(rt.Level(200), rt.Rise(140, 93, 100)))), "", false},
		"a rise that stayed":                 {finished(jobOf(60, holding(rt.Rise(276, 1, 20)))), "after a rise of 276 MiB that stayed", false},
		"a pause in a job that runs":         {running(jobOf(60, holding(rt.Rise(276, 1, 38)))), "has paused", false},
	} {
		if r := c.report; !strings.Contains(r.Headline, c.says) || (r.Limit.SecondsLeft != nil) != c.forecastsEnd {
			t.Errorf("%s: got %q, want %q in it", name, r.Headline, c.says)
		}
	}
}

func TestLevelIsInItsRange(t *testing.T) {
	level := finished(jobOf(60, holding(filling(300, 26)))).Forecast.LevelBytes
	if level[0] > 300*units.MiB || level[1] < 300*units.MiB || level[1] > 330*units.MiB {
		t.Errorf("a cache of 300 MiB levels off at %v", level)
	}
}

func TestPeaksThatVaryDoNotRise(t *testing.T) {
	for seed := range 200 {
		varying := func(time float64) float64 {
			step := math.Floor(time/3) + float64(100*seed)
			return (200 + 150*math.Sin(step*step)) * math.Floor(2*math.Mod(time, 3)/3)
		}
		for _, finding := range finished(jobOf(60, holding(varying))).Findings {
			if finding.Cause == "rising-peaks" {
				t.Errorf("seed %d: got %+v", seed, finding)
			}
		}
	}
}

func TestSpikeInALongRunHasItsOwnSize(t *testing.T) {
	job := jobOf(1, holding(rt.Rise(2000, 0, 1200), rt.Pulse(600, 15000, 15300)))
	job.Times = nil
	for now := 0.1; now < 6*3600; now += max(now/record.SamplesPerRun, 0.1) {
		job.Times = append(job.Times, now)
	}
	if found := finished(job).Findings; len(found) != 1 || found[0].Bytes/units.MiB != 600 {
		t.Errorf("got %+v, want a spike of 600 MiB", found)
	}
}
