package inject_test

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"whymem/test/harness"
)

func wantRefusal(t *testing.T, command *exec.Cmd, pid string, says ...string) {
	t.Helper()
	process, err := harness.TryStart(t, command)
	if err != nil {
		t.Skip("only root can be another user:", err)
	}
	result := process.Wait()
	harness.WantText(t, result.Stderr, says...)
	if left := harness.Recordings(command.Dir); result.Code != 1 || len(left) > 0 || strings.Contains(mapsOf(pid), "injected") {
		t.Errorf("got %+v and %v", result, left)
	}
}

func injecting(t *testing.T, pid string) *exec.Cmd {
	return harness.Command(t.TempDir(), "attach", "--inject", pid)
}

func TestAProgramThatIsNotPythonIsRefused(t *testing.T) {
	t.Parallel()
	pid := harness.StartHeld(t, exec.Command("sh", "-c", "echo ready $$; cat; true")).PIDs[0]
	wantRefusal(t, injecting(t, pid), pid, "is not CPython 3.8 or later", "whymem run -- COMMAND")
}

func TestAJobUnderRunIsRefused(t *testing.T) {
	t.Parallel()
	pid := harness.StartHeld(t, harness.Command(t.TempDir(), "run", "--", harness.Python(t), harness.Testdata("jobs.py"), "idle")).PIDs[0]
	wantRefusal(t, injecting(t, pid), pid, "whymem run")
}

func TestAStoppedProcessIsRefused(t *testing.T) {
	t.Parallel()
	job := start(t, "idle")
	harness.Must(t, job.Cmd.Process.Signal(syscall.SIGSTOP))
	harness.Must(t, unix.Waitid(unix.P_PID, job.Cmd.Process.Pid, nil, unix.WSTOPPED, nil))
	wantRefusal(t, injecting(t, job.PIDs[0]), job.PIDs[0], "it is stopped")
}

func TestAnotherUsersProcessIsRefused(t *testing.T) {
	t.Parallel()
	const nobody = 65534
	pid := start(t, "idle").PIDs[0]
	command := harness.Command("/", "attach", "--inject", pid)
	command.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	wantRefusal(t, command, pid, "another user's", "sudo whymem attach --inject "+pid)
}

func TestASeccompFilterIsReadFirst(t *testing.T) {
	t.Parallel()
	deadly := start(t, "filtered", fmt.Sprint(unix.SYS_MEMFD_CREATE))
	wantRefusal(t, injecting(t, deadly.PIDs[0]), deadly.PIDs[0], "seccomp filter")
	wantUnharmed(t, deadly)
	if status, _ := os.ReadFile("/proc/self/status"); os.Geteuid() != 0 || !strings.Contains(string(status), "Seccomp:\t0") {
		t.Skip("only root without a filter can read one")
	}
	harmless := start(t, "filtered", fmt.Sprint(unix.SYS_REBOOT))
	inject(t, harmless.PIDs[0]).awaitProbe().leave()
	wantUnharmed(t, harmless)
}
