package diagnose

import (
	"strings"
	"testing"

	"whymem/internal/analysis/report"
	"whymem/internal/record"
)

func departing(r *record.Recording, jobRuns bool, oomKills int64) *record.Recording {
	r.Header.Attached = &record.Attachment{Age: 3600}
	r.Departure = &record.Departure{Time: r.Duration() + 0.05, JobRuns: jobRuns, Machine: record.Machine{OOMKills: oomKills}}
	return r
}

func TestDepartures(t *testing.T) {
	leak := func(time float64) float64 { return 100 * time }
	for name, c := range map[string]struct {
		recording *record.Recording
		end       report.Ending
		verdict   report.Verdict
		says      string
	}{
		"left running":              {departing(job(10, level(300), container), true, 0), report.Running, report.Healthy, "run for 1 h, and left it running"},
		"left at its limit":         {departing(job(10, level(1010), container), true, 0), report.Running, report.Healthy, "left it running"},
		"left at once":              {departing(job(1, level(300), container), true, 0), report.Running, report.Inconclusive, "too short"},
		"someone else's OOM kill":   {departing(job(10, level(300), container), true, 1), report.Running, report.Healthy, "left it running"},
		"ended":                     {departing(job(10, level(300), container), false, 0), report.Unknown, report.Healthy, "only its parent learns its status"},
		"ended close to its limit":  {departing(job(10, level(1010), container), false, 0), report.Unknown, report.Healthy, "may have been killed"},
		"ended as the kernel kills": {departing(job(10, leak, container), false, 1), report.OOMKilled, report.Problem, "most likely killed process 100"},
	} {
		r := worded(c.recording)
		said := r.Headline + "\n" + strings.Join(r.Notes, "\n")
		if r.Job.End != c.end || r.Verdict != c.verdict || r.Job.ExitCode != nil || !strings.Contains(said, c.says) {
			t.Errorf("%s: %s and %s, saying %q; want %s, %s and %q", name, r.Job.End, r.Verdict, said, c.end, c.verdict, c.says)
		}
	}
}
