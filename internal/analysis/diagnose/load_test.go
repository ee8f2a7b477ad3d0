package diagnose

import (
	"syscall"
	"testing"

	"whymem/internal/analysis/report"
	"whymem/internal/record"
	"whymem/internal/record/recordtest"
)

func TestAServiceIsJudgedByItsLoadAlone(t *testing.T) {
	for name, c := range map[string]struct {
		mib     recordtest.Curve
		load    record.Load
		verdict report.Verdict
	}{
		"it reads a model, and is then level": {recordtest.Rise(900, 0, 24), record.Load{From: 25, To: 30, Stopped: true}, report.Healthy},
		"it leaks, and is slow to stop":       {recordtest.Rise(900, 1, 8), record.Load{From: 1, To: 8, Stopped: true}, report.Problem},
	} {
		recording := endedWith(job(30, c.mib), 0, syscall.SIGTERM, 0)
		recording.Load = &c.load
		if r := worded(recording); r.Verdict != c.verdict || r.Job.Death.Kind != report.LoadOver {
			t.Errorf("%s: %s, %q, %q", name, r.Verdict, r.Headline, r.Notes)
		}
	}
}

func TestWhichJobsWereStopped(t *testing.T) {
	for name, c := range map[string]struct {
		code      int
		signal    syscall.Signal
		isStopped bool
	}{
		"finished": {0, 0, false}, "failed": {1, 0, false}, "crashed": {0, syscall.SIGSEGV, false},
		"Ctrl-C": {0, syscall.SIGINT, true}, "TERM under a shell": {143, 0, true}, "timeout": {124, 0, true},
	} {
		if got := worded(endedWith(job(10, level(300)), c.code, c.signal, 0)).Job.WasStopped; got != c.isStopped {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
