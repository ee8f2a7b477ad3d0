package replay

import (
	"math"
	"strings"
	"testing"

	"whymem/internal/analysis/diagnose"
	"whymem/internal/analysis/report"
	"whymem/internal/analysis/sizing"
	"whymem/internal/app/load"
	"whymem/internal/units"
	"whymem/internal/view/html"
	"whymem/internal/view/markdown"
	"whymem/internal/view/text"
	"whymem/test/harness"
)

func TestFiguresAgree(t *testing.T) {
	for _, job := range readTruth(t) {
		t.Run(job.Name, func(t *testing.T) {
			r := load.Report(open(t, job.Name), diagnose.Liveness{})
			checkTimeLeft(t, r)
			if stop := r.Conditions.Stop; stop != nil && stop.Used > r.PeakBytes {
				t.Errorf("it was stopped at %d, above its peak of %d", stop.Used, r.PeakBytes)
			}
			var inProcesses int64
			for _, process := range r.Timeline().Processes {
				inProcesses += process.GrowthBytes
			}
			if inProcesses > r.GrowthBytes || (len(r.Findings) == 0 && inProcesses > 0) {
				t.Errorf("the processes grew by %d, and the job by %d in %d findings", inProcesses, r.GrowthBytes, len(r.Findings))
			}
			var page strings.Builder
			harness.Must(t, html.Write(&page, r))
			for _, view := range []string{page.String(), markdown.Report(r), text.Verdict(r, "job.wm", text.Style{})} {
				harness.WantText(t, view, units.Bytes(r.PeakBytes))
			}
			if r.Verdict == report.Healthy && strings.Contains(page.String(), `<dt>Growth</dt><dd class="value">+`) {
				t.Error("a healthy job's page shows growth")
			}
		})
	}
}

func checkTimeLeft(t *testing.T, r *report.Report) {
	t.Helper()
	if r.Limit == nil || r.Limit.SecondsLeft == nil {
		return
	}
	left, ends := *r.Limit.SecondsLeft, r.Limit.SecondsLeftRange
	if follows := float64(r.Limit.RoomBytes) / r.Forecast.BytesPerSecond; math.Abs(left-follows) > 1 || left < ends[0] || left > ends[1] {
		t.Errorf("%v s are left, within %v; the room and the rate give %v", left, ends, follows)
	}
	harness.WantText(t, r.Headline, units.Rate(r.Forecast.BytesPerSecond))
}

func TestSizeForADay(t *testing.T) {
	for _, job := range readTruth(t) {
		if job.DayMiB == nil {
			continue
		}
		recording := open(t, job.Name)
		run, err := sizing.Observe(job.Name, recording, load.Report(recording, diagnose.Liveness{}), func(string, string) int64 { return 0 })
		harness.Must(t, err)
		answer := sizing.Size([]sizing.Run{run}, sizing.Question{Hours: new(24.0)})
		job.DayMiB.want(t, []report.Part{{Name: job.Name, Bytes: answer.ExpectedBytes}}, job.Name)
	}
}
