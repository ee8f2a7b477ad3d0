package trial

import (
	"strings"
	"testing"

	"whymem/internal/analysis/report"
)

func TestMeasureService(t *testing.T) {
	stopped := report.Job{End: report.Signaled, Signal: "SIGTERM", CutShort: true}
	exited := func(code int) report.Job { return report.Job{End: report.Exited, ExitCode: &code} }
	failed := Load{End: Failed, Failure: "the load failed"}
	for _, c := range []struct {
		job     report.Job
		tail    string
		load    Load
		end     End
		failure string
	}{
		{stopped, "MemoryError", Load{End: Finished}, Finished, ""},
		{stopped, "", Load{End: CutShort}, CutShort, ""},
		{stopped, "KeyError", failed, Failed, "the load failed"},
		{stopped, "MemoryError", failed, OutOfMemory, "refused memory"},
		{report.Job{End: report.StoppedAtLimit}, "", failed, OutOfMemory, "stopped at the limit"},
		{exited(0), "", Load{End: Finished, HasServiceEnded: true}, Finished, ""},
		{exited(0), "", Load{HasServiceEnded: true}, Failed, "before the load began: exit status 0"},
		{exited(3), "", Load{End: Finished, Attempts: 1, HasServiceEnded: true}, Failed, "during the load: exit status 3"},
	} {
		c.job.DurationSeconds, c.job.Load, c.load.Seconds = 60, &report.JobLoad{FromSeconds: 48, ToSeconds: 58, PauseSeconds: 1}, 10
		r := &report.Report{Job: c.job, PeakBytes: 900, Totals: []report.Point{{Seconds: 40, Bytes: 900}, {Seconds: 57, Bytes: 300}}}
		run := MeasureService(r, Output{Tail: []string{c.tail}}, c.load)
		if run.End != c.end || !strings.HasSuffix(run.Failure, c.failure) || run.Seconds != 9 || run.LatePeakBytes != 300 {
			t.Errorf("%+v under %+v: got %+v", c.job, c.load, run)
		}
	}
}
