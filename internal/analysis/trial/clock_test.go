package trial

import (
	"strings"
	"testing"
)

func TestTrialsThatAreBoundedByTheClock(t *testing.T) {
	lasting := func(run Run, seconds float64) Run { run.Seconds, run.WallSeconds = seconds, seconds; return run }
	leaking, cured := lasting(grown(garbage(300)), 10), lasting(grown(), 9)
	stepping := func(steps int64) func(*Run) { return func(r *Run) { r.Steps = steps } }
	printing := func(lines int64) func(*Run) { return func(r *Run) { r.OutputLines = lines } }
	ending := func(line string) func(*Run) { return func(r *Run) { r.Tail = []string{line} } }
	loaded := func(line string) func(*Run) {
		return func(r *Run) { r.Load = &Load{Output: Output{Tail: []string{line}}} }
	}
	for name, c := range map[string]struct {
		untreated, treated Run
		warning            string
		timeRatio          float64
	}{
		"fewer steps":           {leaking.with(stepping(1000)), cured.with(stepping(600)), "600 steps, not 1,000", 1.5},
		"a lower count":         {leaking.with(ending("served 1000")), cured.with(ending("served 600")), "count of 600, not 1,000", 1.5},
		"a load's lower count":  {leaking.with(loaded("1000 requests in 10s")), cured.with(loaded("600 requests in 9s")), "the load seems", 1.5},
		"fewer lines":           {leaking.with(printing(1000)), cured.with(printing(600)), "600 lines, not 1,000", 1.5},
		"the very same time":    {leaking, lasting(cured, 10.15), "may be bounded by the clock", 1.02},
		"another time":          {leaking, lasting(cured, 10.3), "", 1.03},
		"too brief to tell":     {lasting(leaking, 0.8), lasting(cured, 0.8), "", 1},
		"equal work and time":   {leaking.with(stepping(1000)), lasting(cured, 10).with(stepping(1000)), "", 1},
		"nearly as many steps":  {leaking.with(stepping(1000)), cured.with(stepping(950)), "", 0.9},
		"too few lines to tell": {leaking.with(printing(10)), cured.with(printing(6)), "", 0.9},
		"more lines":            {leaking.with(printing(600)), cured.with(printing(1000)), "", 0.9},
		"less work, less time":  {leaking.with(printing(1000)), lasting(cured, 6).with(printing(600)), "", 0.6},
	} {
		result, _ := play(t, Plan{Runs: 3}, world{"untreated": {c.untreated}, "gc": {c.treated}})
		warning := strings.Join(result.Warnings, "")
		if !strings.Contains(warning, c.warning) || (warning == "") != (c.warning == "") {
			t.Errorf("%s: warned %q, want %q", name, warning, c.warning)
		}
		if got := *rowNamed(t, result, "gc").TimeRatio; got < c.timeRatio-0.011 || got > c.timeRatio+0.011 {
			t.Errorf("%s: %vx the time, want %v", name, got, c.timeRatio)
		}
	}
}

func TestARemedyThatServesLessDoesNotWinForItsTime(t *testing.T) {
	serving := func(run Run, steps int64, seconds float64) []Run {
		run.Steps, run.Seconds, run.WallSeconds = steps, seconds, seconds
		return []Run{run}
	}
	result, _ := play(t, Plan{Runs: 3}, world{
		"untreated": serving(grown(slack(900)), 1000, 10), "mmap-threshold": serving(grown(), 600, 9), "trim": serving(grown(), 980, 10.2),
	})
	if strings.Join(result.Best, ",") != "trim" {
		t.Errorf("%s", result.Headline)
	}
	for steps, want := range map[int64]Outcome{100: Unproven, 200: Works} {
		result, _ = play(t, Plan{Runs: 1}, world{"untreated": serving(grown(garbage(100)), 1000, 10), "gc": serving(grown(), steps, 10)})
		if got := rowNamed(t, result, "gc").Outcome; got != want {
			t.Errorf("after %d of 1000 steps it is %s, want %s", steps, got, want)
		}
	}
}

func TestReportedWork(t *testing.T) {
	for line, want := range map[string]float64{
		"  48210 requests in 10.00s, 7.40MB read": 48210, "  [200]    1200 responses": 1200, "Complete requests:      5000": 5000,
		"served 4,100 of them": 4100, "steps=300 loss=0.25": 300, "3 requests failed of 900 requests": 900,
		"Requests/sec:   4821.10": 0, "812.5 requests": 0, "812 requests/s": 0, "812 requests per second": 0,
		"processed 512 MiB": 0, "completed: 12.5": 0, "peak RSS 512 MB, pid 4312": 0,
	} {
		if got := reportedWork([]string{line}); got != want {
			t.Errorf("%q: got %v, want %v", line, got, want)
		}
	}
}
