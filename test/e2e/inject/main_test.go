package inject_test

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"whymem/internal/analysis/report"
	"whymem/internal/record"
	"whymem/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

func pythons(t *testing.T) []string {
	return slices.DeleteFunc(harness.Pythons(t), func(python string) bool { return harness.MinorVersion(t, python) < 8 })
}

func start(t *testing.T, arguments ...string) *harness.Held {
	t.Helper()
	return harness.StartHeld(t, exec.Command(harness.Python(t), append([]string{harness.Testdata("jobs.py")}, arguments...)...))
}

func wantUnharmed(t *testing.T, job *harness.Held) harness.Result {
	t.Helper()
	result := job.Finish()
	if result.Code != 0 || result.Stderr != "" {
		t.Errorf("the job ended with %+v", result)
	}
	return result
}

func mapsOf(pid string) string {
	text, _ := os.ReadFile("/proc/" + pid + "/maps")
	return string(text)
}

// visit is a running whymem attach --inject.
type visit struct {
	*harness.Process
	t    *testing.T
	path string
}

func inject(t *testing.T, pid string) *visit {
	t.Helper()
	command := harness.Command(t.TempDir(), "attach", "--inject", "-o", "job.wm", pid)
	return &visit{harness.Start(t, command), t, filepath.Join(command.Dir, "job.wm")}
}

func (v *visit) await(what string, holds func(*record.Recording) bool) *visit {
	v.t.Helper()
	harness.WaitFor(v.t, what, func() bool {
		if harness.HasEnded(v.Cmd.Process.Pid) {
			v.t.Fatalf("whymem ended before %s: %s", what, v.Said())
		}
		recording, _ := record.Open(v.path)
		return recording != nil && len(recording.Samples) > 0 && holds(recording)
	})
	return v
}

func (v *visit) awaitProbe() *visit {
	v.t.Helper()
	return v.await("the probe", func(r *record.Recording) bool {
		return slices.ContainsFunc(slices.Collect(maps.Values(r.Processes)), func(p record.Process) bool { return p.HasStacks })
	})
}

// awaitHolders waits until the report has so many findings, none of them a guess.
func (v *visit) awaitHolders(findings int) *report.Report {
	v.t.Helper()
	v.await("the findings", func(r *record.Recording) bool {
		if !slices.ContainsFunc(r.Censuses, func(c record.Census) bool { return len(c.Held) > 0 }) {
			return false
		}
		found := harness.Report(v.t, v.path).Findings
		return len(found) >= findings && !slices.ContainsFunc(found, func(f report.Finding) bool { return f.IsGuess })
	})
	return v.leave()
}

func (v *visit) leave() *report.Report {
	v.t.Helper()
	_ = v.Cmd.Process.Signal(syscall.SIGINT)
	if result := v.Wait(); result.Code != 0 {
		v.t.Fatalf("attach failed: %+v", result)
	}
	return harness.Report(v.t, v.path)
}

func wantFinding(t *testing.T, r *report.Report, cause, file, code, holder string) {
	t.Helper()
	finding, line := harness.Finding(t, r, cause), harness.LineOf(t, harness.Testdata(file), code)
	if len(finding.Sites) == 0 || finding.Sites[0].Line != line || len(finding.Holders) == 0 || !strings.Contains(finding.Holders[0], holder) {
		t.Errorf("got %+v and %q, want %s:%d and %q", finding.Sites, finding.Holders, file, line, holder)
	}
}
