package launch

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"

	"whymem/internal/units"
)

func TestWeEndAsTheJobEnded(t *testing.T) {
	for script, want := range map[string]string{
		"exit 0":        "exit status 0",
		"exit 42":       "exit status 42",
		"kill -TERM $$": "signal: terminated",
		"kill -KILL $$": "exit status 137",
		"kill -SEGV $$": "exit status 139",
		"kill -PIPE $$": "exit status 141",
	} {
		w := startOnPipes(t, wrapped(t, "sh", "-c", "ulimit -c 0; "+script))
		w.finish(want)
		if w.count("goroutine") > 0 {
			t.Errorf("%s: dumped goroutines: %q", script, w.lines)
		}
	}
}

func TestJobKeepsDescriptorsAndLimits(t *testing.T) {
	const job = `ulimit -Sn; ls /proc/$$/fd; cat <&7; cut -d" " -f5,6 /proc/$$/stat`
	run := func(prefix ...string) string {
		args := append([]string{"-c", `ulimit -Sn 100; echo inherited | "$@" sh -c '` + job + `' 7<&0`, "sh"}, prefix...)
		out, err := exec.Command("sh", args...).Output()
		must(t, err)
		return string(out)
	}
	if got, want := run(self(t), "wrap"), run(); got != want {
		t.Errorf("wrapped %q, bare %q", got, want)
	}
}

func TestJobOutlivesUs(t *testing.T) {
	w := startOnPipes(t, wrapped(t, "sh", "-c", `read line; echo "still $line"`))
	w.await("#started")
	w.send(syscall.SIGKILL)
	_, err := w.cmd.Process.Wait()
	must(t, err)
	w.typeIn("here\n")
	w.await("still here")
}

// orphanScript leaves an orphan that exits with 5 once it is ours, then waits for input.
const orphanScript = `(sh -c 'until grep -q "^PPid:.$1$" /proc/$$/status; do :; done; exit 5' sh $PPID &); read line`

func TestAsUnprivilegedUser(t *testing.T) {
	const nobody = 65534
	if os.Getuid() != 0 {
		t.Skip("every other test already runs unprivileged")
	}
	cmd := wrapped(t, "sh", "-c", "echo uid $(id -u); "+orphanScript)
	cmd.Path, cmd.Dir = "/proc/self/exe", "/" // the build folder is closed to other users
	cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	w := startOnPipes(t, cmd)
	w.await("#started", "uid 65534", "#orphan 5")
	w.send(syscall.SIGTERM)
	w.finish("signal: terminated")
}

func TestAsPID1(t *testing.T) {
	namespace := &syscall.SysProcAttr{Setsid: true, Cloneflags: syscall.CLONE_NEWPID}
	if os.Getuid() != 0 {
		namespace.Cloneflags |= syscall.CLONE_NEWUSER
	}
	trial := exec.Command("true")
	trial.SysProcAttr = namespace
	if err := trial.Run(); err != nil {
		t.Skipf("may not create a PID namespace: %v", err)
	}
	// The subshell never waits for its child, which so becomes an orphan however early it exits.
	cmd := wrapped(t, "sh", "-c", `echo parent $PPID; (sh -c 'exit 5' & exec true); read line`)
	cmd.SysProcAttr = namespace
	w := startOnPipes(t, cmd)
	w.await("#started", "parent 1", "#orphan 5")
	w.send(syscall.SIGTERM)
	w.finish("exit status 143")
}

func startHere(t *testing.T, command ...string) *Job {
	t.Helper()
	job, err := Start(command, nil)
	must(t, err)
	t.Cleanup(func() {
		_ = job.Signal(syscall.SIGKILL)
		eventually(t, "the job ends", job.hasEnded)
		job.Close()
	})
	return job
}

func TestJobsRunOneAfterAnother(t *testing.T) {
	first := startHere(t, "sleep", "1000")
	_, err := Start([]string{"true"}, nil)
	expectStartError(t, err, ExitFailed, "another job")
	must(t, first.Signal(syscall.SIGKILL))
	if exit := <-first.Exits(); exit.PID != first.PID || exit.Signal != syscall.SIGKILL || exit.Status() != 137 {
		t.Errorf("first job: %+v", exit)
	}
	if err := first.Signal(syscall.SIGTERM); !errors.Is(err, os.ErrProcessDone) {
		t.Errorf("signal after the exit: %v", err)
	}

	second := startHere(t, "dd", "if=/dev/zero", "of=/dev/null", "bs=64M", "count=1", "status=none")
	if exit := <-second.Exits(); exit.Status() != 0 || exit.MaxRSS < 60*units.MiB || exit.MaxRSS > 128*units.MiB {
		t.Errorf("second job: %+v, want a peak near 64 MiB", exit)
	}
}

func TestNoThreadOfOursEndsAsTheJobsParent(t *testing.T) {
	if _, err := exec.LookPath("setpriv"); err != nil {
		t.Skip("needs util-linux's setpriv")
	}
	ready := filepath.Join(t.TempDir(), "ready")
	var job *Job
	var err error
	threads, mayEnd := make(chan int), make(chan struct{})
	var start func()
	start = func() {
		runtime.LockOSThread()               // so the thread ends with this goroutine
		if syscall.Gettid() == os.Getpid() { // but Go never ends the first one
			defer runtime.UnlockOSThread()
			go start()
			<-mayEnd
			return
		}
		job, err = Start([]string{"setpriv", "--pdeathsig", "KILL", "sh", "-c", `: >"$0"; exec sleep 60`, ready}, nil)
		threads <- syscall.Gettid()
		<-mayEnd
	}
	go start()
	thread := <-threads
	must(t, err)
	defer job.Close()
	exists := func(path string) bool { _, err := os.Stat(path); return err == nil }
	eventually(t, "the job has asked for the signal", func() bool { return exists(ready) })
	close(mayEnd)
	eventually(t, "the thread ends", func() bool { return !exists(fmt.Sprint("/proc/self/task/", thread)) })
	_ = job.Signal(syscall.SIGTERM)
	if exit := <-job.Exits(); exit.Signal != syscall.SIGTERM {
		t.Errorf("the job ended by %v", exit.Signal)
	}
}

func TestSlowReaderLosesOnlyOrphans(t *testing.T) {
	job := &Job{PID: 1, exits: make(chan Exit, maxUnreadOrphans+1)}
	for range 2 * maxUnreadOrphans {
		job.deliver(Exit{PID: 2})
	}
	job.deliver(Exit{PID: 1, Code: 9})
	for range maxUnreadOrphans {
		<-job.Exits()
	}
	if exit := <-job.Exits(); exit.Code != 9 {
		t.Errorf("last exit: %+v", exit)
	}
}

func TestHelpersAreNoPartOfTheJob(t *testing.T) {
	job := startHere(t, "sleep", "1000")
	var output bytes.Buffer
	cmd := exec.Command("sh", "-c", "read line; echo done; exit 4")
	cmd.Stdout = &output
	input, err := cmd.StdinPipe()
	must(t, err)
	finished, err := StartHelper(cmd)
	must(t, err)
	if !IsHelper(cmd.Process.Pid) || !IsHelper(job.detector.pid) || IsHelper(job.PID) {
		t.Error("IsHelper must hold for the helper and the detector, and not for the job")
	}
	must(t, input.Close())
	if exit := <-finished; exit.Code != 4 || output.String() != "done\n" || len(job.Exits()) != 0 {
		t.Errorf("helper: %+v, output %q, %d exits given to the job", exit, output.String(), len(job.Exits()))
	}
}

func TestScriptWithoutInterpreterLineRunsFromDotInPath(t *testing.T) {
	cmd := wrapped(t, "plain", "a b")
	cmd.Dir, cmd.Env = t.TempDir(), []string{"PATH=/nonexistent:."}
	must(t, os.WriteFile(filepath.Join(cmd.Dir, "plain"), []byte(`echo "<$1>"; exit 6`), 0o755))
	w := startOnPipes(t, cmd)
	w.await("<a b>")
	w.finish("exit status 6")
}
