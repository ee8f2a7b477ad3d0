package attach_test

import (
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"whymem/internal/analysis/report"
	"whymem/internal/record"
	"whymem/test/harness"
)

const mib = harness.MiB

func TestMain(m *testing.M) { harness.Main(m) }

// jobCommand is one of testdata/jobs.py.
func jobCommand(t *testing.T, name string, variables ...string) *exec.Cmd {
	t.Helper()
	command := exec.Command(harness.Python(t), harness.Testdata("jobs.py"), name)
	command.Dir, command.Env = t.TempDir(), harness.Command("").Env
	command.Env = append(command.Env, variables...)
	return command
}

func proceed(j *harness.Held) { _, _ = j.Input.Write([]byte{'.'}) }

// visit is a whymem attach that has written its first sample.
type visit struct {
	*harness.Process
	t    *testing.T
	path string
}

func attach(t *testing.T, pid string) *visit {
	t.Helper()
	return startVisit(t, harness.Command(t.TempDir(), "attach", "-o", "job.wm", pid))
}

func startVisit(t *testing.T, command *exec.Cmd) *visit {
	t.Helper()
	v := &visit{Process: harness.Start(t, command), t: t, path: filepath.Join(command.Dir, "job.wm")}
	v.await("the first sample", func(r *record.Recording) bool { return len(r.Samples) > 0 })
	return v
}

func (v *visit) await(what string, holds func(*record.Recording) bool) (recording *record.Recording) {
	v.t.Helper()
	harness.WaitFor(v.t, what, func() bool {
		recording, _ = record.Open(v.path)
		return recording != nil && holds(recording)
	})
	return recording
}

// watchFor waits until the recording covers so many seconds.
func (v *visit) watchFor(seconds float64) *record.Recording {
	v.t.Helper()
	return v.await("time to pass", func(r *record.Recording) bool { return r.Samples[len(r.Samples)-1].Time >= seconds })
}

func (v *visit) interrupt() (harness.Result, *report.Report) {
	v.t.Helper()
	_ = v.Cmd.Process.Signal(syscall.SIGINT)
	return v.finish()
}

func (v *visit) finish() (harness.Result, *report.Report) {
	v.t.Helper()
	result := v.Wait()
	if result.Code != 0 {
		v.t.Fatalf("attach failed: %+v", result)
	}
	return result, harness.Report(v.t, v.path)
}
