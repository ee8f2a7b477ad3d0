package diagnose

import (
	"strings"
	"syscall"
	"testing"

	"whymem/internal/analysis/report"
	"whymem/internal/limit"
	"whymem/internal/record"
	"whymem/internal/units"
)

func TestEndings(t *testing.T) {
	leak := func(time float64) float64 { return 100 * time }
	lateBlowUp := func(time float64) float64 { return 200 + 4*max(time-9800, 0) }
	for name, c := range map[string]struct {
		recording *record.Recording
		end       report.Ending
		cause     string // "" for a healthy job
		says      string
	}{
		"a leak into the cgroup's limit":  {endedWith(job(10, leak, container), 0, syscall.SIGKILL, 1), report.OOMKilled, "python-retained", "the kernel killed the job"},
		"the same under a shell":          {endedWith(job(10, leak, container), 137, 0, 1), report.Exited, "python-retained", "the kernel killed the job"},
		"the same on Linux 3.10":          {endedWith(job(10, leak, container), 0, syscall.SIGKILL, 0), report.Signaled, "python-retained", "killed at the 1 GiB cgroup limit"},
		"whymem killed with it":           {job(10, leak, container), report.Unknown, "python-retained", "most likely killed"},
		"a blow-up after hours":           {endedWith(job(10000, lateBlowUp, container), 0, syscall.SIGKILL, 1), report.OOMKilled, "", ""},
		"a leak that stalls at the limit": {endedWith(job(22, func(t float64) float64 { return min(leak(t), 1015) }, container), 0, syscall.SIGKILL, 1), report.OOMKilled, "python-retained", "had been growing"},
		"a load, and long after a kill":   {endedWith(job(200, func(t float64) float64 { return min(leak(t), 1015) }, container), 0, syscall.SIGKILL, 1), report.OOMKilled, "over-capacity", "the kernel killed the job"},
		"too large from the start":        {endedWith(job(10, level(1000), container), 0, syscall.SIGKILL, 1), report.OOMKilled, "over-capacity", "the kernel killed the job"},
		"killed within a moment":          {endedWith(job(0.15, level(300), container), 0, syscall.SIGKILL, 1), report.OOMKilled, "over-capacity", "the kernel killed the job"},
		"killed by hand":                  {endedWith(job(10, level(300), container), 0, syscall.SIGKILL, 0), report.Signaled, "", "far from any limit"},
		"someone else's OOM kill":         {endedWith(job(10, level(300), container), 0, 0, 1), report.Exited, "", "healthy"},
		"cut off far from the limit":      {job(10, level(300), container), report.Unknown, "", "far from any limit"},
	} {
		r := worded(c.recording)
		said := r.Headline + "\n" + strings.Join(r.Notes, "\n")
		if r.Job.End != c.end || !strings.Contains(said, c.says) {
			t.Errorf("%s: ended %s, saying %q; want %s and %q", name, r.Job.End, said, c.end, c.says)
		}
		switch {
		case c.end == report.OOMKilled && (r.Verdict != report.Problem || len(r.Findings) == 0 || r.Findings[0].Sites[0].Line != 7):
			t.Errorf("%s: %s with %+v, want a problem at line 7", name, r.Verdict, r.Findings)
		case c.cause != "" && (len(r.Findings) != 1 || r.Findings[0].Cause != c.cause):
			t.Errorf("%s: found %+v, want %s", name, r.Findings, c.cause)
		case c.cause == "" && c.end != report.OOMKilled && r.Verdict != report.Healthy:
			t.Errorf("%s: %s with %+v, want healthy", name, r.Verdict, r.Findings)
		}
	}
}

func TestTimeLeftIsToTheNearestLimit(t *testing.T) {
	r := worded(endedWith(job(10, func(time float64) float64 { return 24 + 10*time }, container), 0, 0, 0))
	if got := r.Limit; got == nil || got.Kind != limit.Cgroup || got.SecondsLeft == nil || *got.SecondsLeft != 90 {
		t.Fatalf("got %+v, want 90 s to the cgroup's limit", got)
	}
	if want := "memory grew by 99 MiB, at 600 MiB/min; if the job ran on, it would reach the 1 GiB cgroup limit in"; !strings.HasPrefix(r.Headline, want) {
		t.Errorf("got %q, want %q", r.Headline, want)
	}
}

func TestASlowLeakCountsOnlyInALongRun(t *testing.T) {
	for seconds, want := range map[float64]report.Verdict{60: report.Healthy, 7200: report.Problem} {
		slow := func(time float64) float64 { return 10000 + 100*time/seconds }
		if got := worded(endedWith(job(seconds, slow), 0, 0, 0)).Verdict; got != want {
			t.Errorf("1%% of growth in %v s is %s, want %s", seconds, got, want)
		}
	}
}

func TestLiveGrowthWithoutACensusIsAGuess(t *testing.T) {
	finding := worded(endedWith(job(10, func(time float64) float64 { return 30 * time }), 0, 0, 0)).Findings[0]
	if !finding.IsGuess || !strings.Contains(strings.Join(finding.Evidence, " "), "is a guess") {
		t.Errorf("got %+v, want a guess that says so", finding)
	}
}

func TestAnAllocationThatNothingEnforcesStillCounts(t *testing.T) {
	allocation := limit.Limit{Kind: limit.Slurm, Bytes: 200 * units.MiB, Counts: limit.SummedRSS}
	r := worded(endedWith(job(10, level(300), allocation), 0, 0, 0))
	if want := "the job needs more than the 200 MiB Slurm limit"; r.Verdict != report.Problem || r.Headline != want {
		t.Errorf("got %s, %q; want a problem, %q", r.Verdict, r.Headline, want)
	}
}
