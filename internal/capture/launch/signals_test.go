package launch

import (
	"os"
	"os/exec"
	"slices"
	"syscall"
	"testing"
)

var echoed = []syscall.Signal{
	syscall.SIGTERM, syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGABRT, syscall.SIGALRM, syscall.SIGWINCH,
}

func withAndWithoutDetector(t *testing.T, test func(*testing.T, *exec.Cmd)) {
	for _, role := range []string{"wrap", "wrap-without-detector"} {
		t.Run(role, func(t *testing.T) {
			cmd := wrapped(t, self(t), "echo-signals")
			cmd.Args[1] = role
			test(t, cmd)
		})
	}
}

func TestSignalsToUsAloneReachTheJobOnce(t *testing.T) {
	withAndWithoutDetector(t, func(t *testing.T, cmd *exec.Cmd) {
		w := startOnPipes(t, cmd)
		w.await("#started", "#listening")
		for _, sig := range echoed {
			w.send(sig)
			w.await("got " + sig.String())
		}
		w.finishEcho(1, echoed...)
	})
}

func TestKeyboardSignalsReachTheJobOnce(t *testing.T) {
	withAndWithoutDetector(t, func(t *testing.T, cmd *exec.Cmd) {
		w := startOnTerminal(t, cmd)
		w.await("#started", "#listening")
		w.typeIn("\x03")
		w.await("got interrupt")
		w.send(syscall.SIGUSR1) // its echo shows that the wrapper has dealt with Ctrl-C
		w.await("got user defined signal 1")
		w.typeIn("\x1c")
		w.await("got quit")
		w.finishEcho(1, syscall.SIGINT, syscall.SIGQUIT)
	})
}

func TestKillReachesAJobInTheForeground(t *testing.T) {
	w := startOnTerminal(t, wrapped(t, self(t), "echo-signals"))
	w.await("#started", "#listening")
	w.send(syscall.SIGINT)
	w.await("got interrupt")
	w.finishEcho(1, syscall.SIGINT)
}

func TestGroupSignalReachesTheJobOnce(t *testing.T) {
	w := startOnPipes(t, wrapped(t, self(t), "echo-signals"))
	w.await("#started", "#listening")
	must(t, syscall.Kill(-w.cmd.Process.Pid, syscall.SIGTERM))
	w.await("got terminated")
	w.send(syscall.SIGUSR1)
	w.await("got user defined signal 1")

	// The group's signal must not hide a later one to us alone.
	w.send(syscall.SIGTERM)
	w.awaitCount("got terminated", 2)
	w.finishEcho(2, syscall.SIGTERM)
}

func TestGroupSignalReachesAJobThatLeftTheGroup(t *testing.T) {
	if _, err := exec.LookPath("setsid"); err != nil {
		t.Skipf("needs setsid: %v", err)
	}
	w := startOnPipes(t, wrapped(t, "setsid", "sh", "-c", "echo left; read line"))
	w.await("#started", "left")
	must(t, syscall.Kill(-w.cmd.Process.Pid, syscall.SIGTERM))
	w.finish("signal: terminated")
}

func TestSuspendAndResume(t *testing.T) {
	if _, err := exec.LookPath("bash"); err != nil {
		t.Skipf("needs bash for job control: %v", err)
	}
	script := `set -m; "$0" wrap sh -c 'echo waiting; read line; echo "read $line"; exit 7'; echo suspended $?; fg`
	w := startOnTerminal(t, exec.Command("bash", "-c", script, self(t)))
	w.await("#started", "waiting")
	w.typeIn("\x1a")
	w.await("suspended 148")
	w.typeIn("hello\n")
	w.await("read hello")
	w.finish("exit status 7")
}

// signalState returns the blocked and ignored signals of a job that a shell starts by script.
func signalState(t *testing.T, script string, prefix ...string) string {
	t.Helper()
	args := slices.Concat([]string{"-c", script, "sh"}, prefix, []string{"grep", "^Sig[BI]", "/proc/self/status"})
	out, err := exec.Command("sh", args...).Output()
	must(t, err)
	return string(out)
}

func TestJobInheritsIgnoredSignals(t *testing.T) {
	for _, script := range []string{`"$@"`, `trap '' HUP; "$@"`, `"$@" & wait`} {
		if got, want := signalState(t, script, self(t), "wrap"), signalState(t, script); got != want {
			t.Errorf("%s: wrapped %q, bare %q", script, got, want)
		}
	}
}

func TestIgnoredSignalReachesAJobThatHandlesIt(t *testing.T) {
	cmd := exec.Command("sh", "-c", `trap '' HUP; exec "$0" wrap "$0" echo-signals`, self(t))
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	w := startOnPipes(t, cmd)
	w.await("#started", "#listening")
	w.send(syscall.SIGHUP)
	w.await("got hangup")
	w.finishEcho(1, syscall.SIGHUP)
}

func TestClosedStderrDoesNotKillUs(t *testing.T) {
	readEnd, writeEnd, err := os.Pipe()
	must(t, err)
	must(t, readEnd.Close())
	cmd := wrapped(t, "sh", "-c", "exit 3")
	cmd.Stderr = writeEnd
	startOnPipes(t, cmd).finish("exit status 3")
	must(t, writeEnd.Close())
}
