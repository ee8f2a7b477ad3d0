package attach_test

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"whymem/test/harness"
)

func TestWhatCannotBeWatchedIsRefusedWithTheReason(t *testing.T) {
	t.Parallel()
	threads, zombies := harness.StartHeld(t, jobCommand(t, "thread")).PIDs, harness.StartHeld(t, jobCommand(t, "zombie")).PIDs
	for _, refused := range []struct {
		arguments string
		code      int
		says      string
	}{
		{"", 2, "takes one PID"},
		{"python", 2, `"python" is no PID`},
		{"0", 2, "is no PID"},
		{"--for 0 " + threads[0], 2, "--for must be more than 0"},
		{"5000000", 1, "there is no process 5000000"},
		{threads[1], 1, "is a thread of process " + threads[0]},
		{zombies[1], 1, "zombie until its parent, " + zombies[0]},
		{"$$", 1, "this whymem itself"},
		{"-o /dev/null " + threads[0], 1, "never overwrites"},
		{"2", 1, "is a kernel thread"},
	} {
		t.Run(refused.says, func(t *testing.T) {
			if name, _ := os.ReadFile("/proc/2/comm"); refused.arguments == "2" && string(name) != "kthreadd\n" {
				t.Skip("this PID namespace shows no kernel thread")
			}
			command := exec.Command("sh", "-c", `exec "$0" attach `+refused.arguments, harness.Binary)
			command.Dir = t.TempDir()
			result := harness.Start(t, command).Wait()
			if left, _ := os.ReadDir(command.Dir); result.Code != refused.code || !strings.Contains(result.Stderr, refused.says) || len(left) > 0 {
				t.Errorf("want status %d, %q and no file; got %+v and %v", refused.code, refused.says, result, left)
			}
		})
	}
}

func TestAnotherUsersJobIsWatchedInLessDetail(t *testing.T) {
	t.Parallel()
	j := harness.StartHeld(t, jobCommand(t, "level"))
	folder, err := os.MkdirTemp("", "whymem-test-")
	if err != nil || os.Chmod(folder, 0o777) != nil {
		t.Fatal("no folder for another user:", err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(folder) })
	const nobody = 65534
	command := harness.Command(folder, "attach", "-o", "job.wm", "--for", "0.5", j.PIDs[0])
	command.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	process, err := harness.TryStart(t, command)
	if err != nil {
		t.Skip("only root can be another user:", err)
	}
	result, report := (&visit{Process: process, t: t, path: folder + "/job.wm"}).finish()
	harness.WantText(t, result.Stderr, "another user's (root)")
	harness.WantText(t, result.Stdout, "warning: /proc gave only the counters")
	if report.PeakBytes < 60*mib {
		t.Errorf("want the job's 60 MiB, got %d", report.PeakBytes)
	}
}
