package cli_test

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"whymem/internal/analysis/report"
	"whymem/internal/record"
	"whymem/test/harness"
)

// wantAllButTwoSeconds checks that the report of grow.py reaches nearly to the kill, and still has its cause.
func wantAllButTwoSeconds(t *testing.T, j *job, killed time.Time, end report.Ending, says string) *report.Report {
	t.Helper()
	recording, err := record.Open(j.recording)
	harness.Must(t, err)
	r := j.report()
	if lost := killed.Sub(recording.Header.Started).Seconds() - r.Job.DurationSeconds; lost > 2 {
		t.Errorf("the last %.1f s are lost", lost)
	}
	if r.Job.End != end || r.Job.ExitCode != nil || len(r.Warnings) > 0 {
		t.Errorf("reported %+v with warnings %q, want %s", r.Job, r.Warnings, end)
	}
	harness.WantText(t, harness.Whymem(t, "", "report", j.recording).Stdout, says)
	wantSite(t, harness.Finding(t, r, "python-retained"), harness.Testdata("grow.py"), "kept.append")
	wantContract(t, j.recording)
	return r
}

func TestKillOfTheJob(t *testing.T) {
	t.Parallel()
	j := start(t, script(t, "grow.py", "140"))
	harness.Must(t, syscall.Kill(j.ready(), syscall.SIGKILL))
	killed := time.Now()
	if result := j.Wait(); result.Code != 137 {
		t.Errorf("got %+v, want status 137", result)
	}
	if r := wantAllButTwoSeconds(t, j, killed, report.Signaled, "ended by SIGKILL"); r.Job.Signal != "SIGKILL" {
		t.Errorf("the signal is %q", r.Job.Signal)
	}
}

func TestKillOfWhymem(t *testing.T) {
	t.Parallel()
	// The shell tells the status, since nobody else is left to.
	j := start(t, append([]string{"--", "sh", "-c", `"$@" 140 && "$@" 0 && echo status 0`, "sh"}, script(t, "grow.py")[1:]...))
	j.ready()
	harness.Must(t, j.Process.Process.Kill())
	killed := time.Now()
	j.Wait()
	wantAllButTwoSeconds(t, j, killed, report.Running, "whymem was killed, and the job runs on")
	// The second script starts with the probe preloaded and nobody listening.
	harness.Must(t, j.stdin.Close())
	j.Await("status 0")
}

func TestKillOfBoth(t *testing.T) {
	t.Parallel()
	j := start(t, script(t, "grow.py", "160"))
	pid := j.ready()
	killed := time.Now()
	j.killAll(pid)
	wantAllButTwoSeconds(t, j, killed, report.Unknown, "the recording stops without an end")
}

func TestReportOfARunningJob(t *testing.T) {
	t.Parallel()
	j := start(t, script(t, "hold.py", "60"))
	j.ready()
	j.awaitSampleAfter(0)
	if r := j.report(); r.Job.End != report.Running || r.Job.ExitCode != nil || len(r.Warnings) > 0 {
		t.Errorf("reported %+v with warnings %q", r.Job, r.Warnings)
	}
	if text := harness.Whymem(t, j.Dir, "report").Stdout; !strings.Contains(text, "so far") || strings.Contains(text, "killed") {
		t.Errorf("want a running job's verdict:\n%s", text)
	}
	j.awaitSampleAfter(2 * time.Second)
	harness.WantText(t, j.finish().Stderr, "healthy", "exit status 7")
}
