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

func TestLimitsThatMayNotKill(t *testing.T) {
	high := limit.Limit{Kind: limit.High, Bytes: units.GiB, Counts: limit.Unreclaimable}
	polled := limit.Limit{Kind: limit.Slurm, Bytes: units.GiB, Counts: limit.SummedRSS}
	twice := limit.Limit{Kind: limit.Cgroup, Bytes: 2 * units.GiB, Counts: limit.Unreclaimable}
	assumed, withCache := polled, polled
	assumed.IsAssumed, withCache.Counts = true, limit.Charged
	upTo := func(mib float64) func(float64) float64 {
		return func(time float64) float64 { return min(100*time, mib) }
	}
	killed := func(r *record.Recording) *record.Recording { return endedWith(r, 0, syscall.SIGKILL, 0) }
	reader := job(10, level(100), withCache)
	for i := range reader.Samples {
		reader.Samples[i].Charged, reader.Samples[i].Reclaimable = 1020*units.MiB, 915*units.MiB
	}
	step := job(10, level(300), polled)
	step.Header.Environment = map[string]string{"SLURM_STEP_ID": "0"}
	for name, c := range map[string]struct {
		recording *record.Recording
		verdict   report.Verdict
		ofMemory  bool
		says      string
	}{
		"a leak that memory.high holds back": {endedWith(job(25, upTo(1030), high), 0, 0, 0), report.Problem, false, "the kernel slows it down"},
		"a load that stops below it":         {endedWith(job(25, upTo(985), high), 0, 0, 0), report.Healthy, false, "healthy"},
		"killed by hand at memory.high":      {killed(job(10, level(1030), high)), report.Healthy, false, "ended by SIGKILL"},
		"killed at an assumed limit":         {killed(job(10, level(1020), assumed)), report.Problem, true, "perhaps for the assumed 1 GiB Slurm limit"},
		"cut off at an assumed limit":        {job(10, level(1020), assumed), report.Problem, true, "perhaps for the assumed 1 GiB Slurm limit"},
		"killed at a known limit above that": {killed(job(10, level(2040), assumed, twice)), report.Problem, true, "killed at the 2 GiB cgroup limit"},
		"killed for its page cache":          {killed(reader), report.Problem, true, "counts the page cache too"},
		"a step killed far from the job's":   {killed(step), report.Healthy, false, "a --mem of its own"},
	} {
		rep := worded(c.recording)
		said := rep.Headline + "\n" + strings.Join(rep.Notes, "\n")
		if rep.Verdict != c.verdict || rep.Job.OutOfMemory != c.ofMemory || !strings.Contains(said, c.says) {
			t.Errorf("%s: %s, out of memory %t, saying %q", name, rep.Verdict, rep.Job.OutOfMemory, said)
		}
	}
}
