package cli_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"whymem/internal/analysis/report"
	"whymem/test/harness"
)

const nobody = 65534

// openFolder is a folder that any user can reach and write to.
func openFolder(t *testing.T) string {
	t.Helper()
	folder, err := os.MkdirTemp("", "whymem-test-")
	harness.Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(folder) })
	harness.Must(t, os.Chmod(folder, 0o777|os.ModeSticky))
	return folder
}

// startUnprivileged drops root, if the tests have it.
func startUnprivileged(t *testing.T, command *exec.Cmd) *harness.Process {
	t.Helper()
	if os.Geteuid() != 0 {
		return harness.Start(t, command)
	}
	command.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	command.Env = append(command.Env, "XDG_CACHE_HOME="+openFolder(t))
	process, err := harness.TryStart(t, command)
	if err != nil {
		t.Skipf("cannot run as another user here: %v", err)
	}
	return process
}

func TestRunAsPID1(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	j := &job{t: t, recording: filepath.Join(folder, "job.wm")}
	command := harness.Unshared(t, syscall.CLONE_NEWPID, "mount -t proc proc /proc", folder,
		append([]string{"run", "-o", j.recording}, script(t, "hold.py", "60")...)...)
	j.stdin = pipeInto(t, command)
	j.Process = harness.Start(t, command)
	j.ready()
	if recorder := j.awaitSampleAfter(0).Header.Recorder.PID; recorder != 1 {
		t.Fatalf("whymem is PID %d", recorder)
	}
	// This is `docker stop`. PID 1 cannot die of its own signal, so it exits as a shell would.
	harness.Must(t, j.Process.Process.Signal(syscall.SIGTERM))
	if result := j.Wait(); result.Code != 128+int(syscall.SIGTERM) {
		t.Errorf("got %+v, want status 143", result)
	}
	r := j.report()
	if r.Job.Signal != "SIGTERM" || r.Job.MostProcesses != 1 {
		t.Errorf("reported %+v", r.Job)
	}
	wantMiB(t, "the peak", r.PeakBytes, 57, 65)
	harness.WantText(t, r.Footprint[0].Name, `model = b"m"`)
}

// With the /proc of another namespace, our PIDs would name other people's processes.
func TestForeignProcIsNotRecorded(t *testing.T) {
	folder := t.TempDir()
	result := harness.Start(t, harness.Unshared(t, syscall.CLONE_NEWPID, "true", folder, "run", "--", "sh", "-c", "exit 7")).Wait()
	wantRefusal(t, result, 7, "unrecorded", "another PID namespace")
	if left := harness.Recordings(folder); len(left) > 0 {
		t.Errorf("left %q", left)
	}
	result = harness.Start(t, harness.Unshared(t, syscall.CLONE_NEWPID, "true", folder, "doctor")).Wait()
	harness.WantText(t, result.Stdout, "another PID namespace")
}

func TestRunWithoutPrivileges(t *testing.T) {
	t.Parallel()
	folder := openFolder(t)
	// A C job, since root's Python may be closed to other users.
	built, err := os.ReadFile(harness.Compile(t, harness.Testdata("hold.c"), "-g"))
	harness.Must(t, err)
	program := harness.Write(t, folder, "hold", string(built))
	harness.Must(t, os.Chmod(program, 0o755))
	j := &job{t: t, recording: filepath.Join(folder, "job.wm")}
	command := harness.Command(folder, "run", "-o", j.recording, "--", program)
	j.stdin = pipeInto(t, command)
	j.Process = startUnprivileged(t, command)
	j.Await("ready")
	j.awaitSampleAfter(0)
	if result := j.finish(); result.Code != 7 {
		t.Errorf("got %+v, want the job's status 7", result)
	}
	r := j.report()
	if len(r.Warnings) > 0 || !slices.ContainsFunc(r.Accounts, func(p report.Part) bool { return p.Name == "live" }) {
		t.Errorf("a thinner report than root's: %q, %q, %+v", r.Warnings, r.Notes, r.Accounts)
	}
	harness.WantText(t, r.Footprint[0].Name, "hold.c:")
	wantMiB(t, "the job's one block", r.Footprint[0].Bytes, 39, 41)
}
