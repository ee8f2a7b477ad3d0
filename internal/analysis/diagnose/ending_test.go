package diagnose

import (
	"strings"
	"syscall"
	"testing"

	"whymem/internal/limit"
	"whymem/internal/record"
	"whymem/internal/units"
)

var (
	ram       = limit.Limit{Kind: limit.RAM, Bytes: 64 * units.GiB, Counts: limit.Unreclaimable}
	container = limit.Limit{Kind: limit.Cgroup, Bytes: units.GiB, Counts: limit.Unreclaimable}
)

// job makes a recording of one process whose line 7 holds some MiB at each time.
func job(seconds float64, mib func(time float64) float64, limits ...limit.Limit) *record.Recording {
	r := &record.Recording{
		Header:    record.Header{Format: record.Format, Limits: append(limits, ram)},
		Frames:    record.Frames{1: {ID: 1, File: "/src/job.py", Line: 7, Function: "main"}},
		Processes: map[int]record.Process{1: {ID: 1, PID: 100, Command: []string{"python"}, Probed: true, Python: "3.12.0", HasStacks: true}},
		Packages:  map[string]string{},
	}
	for time := 0.1; time <= seconds; time += max(0.1, time/300) {
		bytes := int64(mib(time) * units.MiB)
		live := record.Amount{Source: record.Source{Kind: record.Malloc, Stack: 1}, Bytes: bytes}
		r.Add(record.Line{Sample: &record.Sample{Time: time, Processes: []record.Usage{{ID: 1, Anon: bytes, Heap: []record.Amount{live}}}}})
	}
	return r
}

func ending(r *record.Recording, code int, signal syscall.Signal, oomKills int64) *record.Recording {
	r.End = &record.End{Time: r.Duration() + 0.05, Code: code, Signal: int(signal), Machine: record.Machine{OOMKills: oomKills}}
	return r
}

func level(mib float64) func(float64) float64 { return func(float64) float64 { return mib } }

func TestEndings(t *testing.T) {
	leak := func(time float64) float64 { return 100 * time }
	lateBlowUp := func(time float64) float64 { return 200 + 4*max(time-9800, 0) }
	for name, c := range map[string]struct {
		recording *record.Recording
		end       Ending
		cause     string // "" for a healthy job
		says      string
	}{
		"a leak into the cgroup's limit":  {ending(job(10, leak, container), 0, syscall.SIGKILL, 1), OOMKilled, "python-retained", "the kernel killed the job"},
		"the same under a shell":          {ending(job(10, leak, container), 137, 0, 1), Exited, "python-retained", "the kernel killed the job"},
		"the same on Linux 3.10":          {ending(job(10, leak, container), 0, syscall.SIGKILL, 0), Signaled, "python-retained", "killed at the 1 GiB cgroup limit"},
		"whymem killed with it":           {job(10, leak, container), Unknown, "python-retained", "most likely killed"},
		"a blow-up after hours":           {ending(job(10000, lateBlowUp, container), 0, syscall.SIGKILL, 1), OOMKilled, "", ""},
		"a leak that stalls at the limit": {ending(job(22, func(t float64) float64 { return min(leak(t), 1015) }, container), 0, syscall.SIGKILL, 1), OOMKilled, "python-retained", "had been growing"},
		"a load, and long after a kill":   {ending(job(200, func(t float64) float64 { return min(leak(t), 1015) }, container), 0, syscall.SIGKILL, 1), OOMKilled, "over-capacity", "the kernel killed the job"},
		"too large from the start":        {ending(job(10, level(1000), container), 0, syscall.SIGKILL, 1), OOMKilled, "over-capacity", "the kernel killed the job"},
		"killed within a moment":          {ending(job(0.15, level(300), container), 0, syscall.SIGKILL, 1), OOMKilled, "over-capacity", "the kernel killed the job"},
		"killed by hand":                  {ending(job(10, level(300), container), 0, syscall.SIGKILL, 0), Signaled, "", "far from any limit"},
		"someone else's OOM kill":         {ending(job(10, level(300), container), 0, 0, 1), Exited, "", "healthy"},
		"cut off far from the limit":      {job(10, level(300), container), Unknown, "", "far from any limit"},
	} {
		report := Diagnose(c.recording, Liveness{})
		said := report.Headline + "\n" + strings.Join(report.Notes, "\n")
		if report.Job.End != c.end || !strings.Contains(said, c.says) {
			t.Errorf("%s: ended %s, saying %q; want %s and %q", name, report.Job.End, said, c.end, c.says)
		}
		switch {
		case c.end == OOMKilled && (report.Verdict != Problem || len(report.Findings) == 0 || report.Findings[0].Sites[0].Line != 7):
			t.Errorf("%s: %s with %+v, want a problem at line 7", name, report.Verdict, report.Findings)
		case c.cause != "" && (len(report.Findings) != 1 || report.Findings[0].Cause != c.cause):
			t.Errorf("%s: found %+v, want %s", name, report.Findings, c.cause)
		case c.cause == "" && c.end != OOMKilled && report.Verdict != Healthy:
			t.Errorf("%s: %s with %+v, want healthy", name, report.Verdict, report.Findings)
		}
	}
}

func TestTimeLeftIsToTheNearestLimit(t *testing.T) {
	report := Diagnose(ending(job(10, func(time float64) float64 { return 24 + 10*time }, container), 0, 0, 0), Liveness{})
	if got := report.Limit; got == nil || got.Kind != limit.Cgroup || got.SecondsLeft == nil || *got.SecondsLeft != 90 {
		t.Fatalf("got %+v, want 90 s to the cgroup's limit", got)
	}
	if want := "memory grows by 600 MiB/min; at this rate it meets the 1 GiB cgroup limit in"; !strings.HasPrefix(report.Headline, want) {
		t.Errorf("got %q, want %q", report.Headline, want)
	}
}

func TestASlowLeakCountsOnlyInALongRun(t *testing.T) {
	for seconds, want := range map[float64]Verdict{60: Healthy, 7200: Problem} {
		slow := func(time float64) float64 { return 10000 + 100*time/seconds }
		if got := Diagnose(ending(job(seconds, slow), 0, 0, 0), Liveness{}).Verdict; got != want {
			t.Errorf("1%% of growth in %v s is %s, want %s", seconds, got, want)
		}
	}
}

func TestLiveGrowthWithoutACensusIsAGuess(t *testing.T) {
	finding := Diagnose(ending(job(10, func(time float64) float64 { return 30 * time }), 0, 0, 0), Liveness{}).Findings[0]
	if !finding.IsGuess || !strings.Contains(strings.Join(finding.Evidence, " "), "is a guess") {
		t.Errorf("got %+v, want a guess that says so", finding)
	}
}

func TestAnAllocationThatNothingEnforcesStillCounts(t *testing.T) {
	allocation := limit.Limit{Kind: limit.Slurm, Bytes: 200 * units.MiB, Counts: limit.SummedRSS}
	report := Diagnose(ending(job(10, level(300), allocation), 0, 0, 0), Liveness{})
	if want := "the job needs more than the 200 MiB Slurm limit"; report.Verdict != Problem || report.Headline != want {
		t.Errorf("got %s, %q; want a problem, %q", report.Verdict, report.Headline, want)
	}
}
