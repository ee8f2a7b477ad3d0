package diagnose

import (
	"math"
	"strings"
	"testing"

	"whymem/internal/analysis/report"
	"whymem/internal/limit"
	"whymem/internal/record"
	"whymem/internal/units"
)

func TestAJobThatReliefSavedIsNotHealthy(t *testing.T) {
	given := limit.Limit{Kind: limit.Given, Bytes: units.GiB, Counts: limit.Unreclaimable}
	relieved := func(r *record.Recording) *report.Report {
		r.Add(record.Line{Action: &record.Action{Time: 9.95, Did: record.Relieved, Limit: &given}})
		return worded(endedWith(r, 0, 0, 0))
	}
	trimmed := job(40, level(200), given)
	for i, sample := range trimmed.Samples {
		trimmed.Samples[i].Processes[0].Anon += int64(60 * units.MiB * math.Mod(sample.Time+0.01, 10))
	}
	if rep := relieved(trimmed); !strings.Contains(rep.Headline, "only whymem's relief kept it under the 1 GiB limit") || rep.Findings[0].Cause != "allocator-slack" {
		t.Errorf("%s: %+v", rep.Headline, rep.Findings)
	}
	loaded := job(40, func(time float64) float64 { return min(80*time, 820) }, given)
	if rep := relieved(loaded); rep.Verdict != report.Healthy {
		t.Errorf("a load that ends near the limit: %s", rep.Headline)
	}
}

func TestALeakThatPausesToCheckpointIsStillALeak(t *testing.T) {
	given := limit.Limit{Kind: limit.Given, Bytes: units.GiB, Counts: limit.Unreclaimable}
	r := job(35, func(time float64) float64 { return min(100*time, 900) }, given)
	r.Add(record.Line{Action: &record.Action{Time: 9, Did: record.Signaled, Limit: &given, Used: 900 * units.MiB, Signal: 15}})
	rep := worded(endedWith(r, 0, 0, 0))
	if rep.Job.End != report.StoppedAtLimit || len(rep.Findings) != 1 || rep.Findings[0].Cause != "python-retained" {
		t.Errorf("%s: %+v", rep.Headline, rep.Findings)
	}
}
