package launch

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
)

// patience bounds a wait that has gone wrong; no passing test waits this long.
const patience = 30 * time.Second

// The test binary doubles as the wrapper and as a job, by its first argument.
func TestMain(m *testing.M) {
	switch append(os.Args, "")[1] {
	case "wrap-without-detector":
		detectorProgram = "/nonexistent"
		wrap(os.Args[2:])
	case "wrap":
		wrap(os.Args[2:])
	case "echo-signals":
		echoSignals()
	default:
		os.Exit(m.Run())
	}
}

// wrap is the least that the real command does. Its own lines start with "#".
func wrap(command []string) {
	job, err := Start(command, os.Environ())
	if failure, ok := errors.AsType[*StartError](err); ok {
		fmt.Fprintln(os.Stderr, failure)
		os.Exit(failure.ExitCode)
	}
	fmt.Fprintln(os.Stderr, "#started", job.PID)
	for exit := range job.Exits() {
		if exit.PID == job.PID {
			Mirror(exit)
		}
		fmt.Fprintln(os.Stderr, "#orphan", exit.Status())
	}
}

// echoSignals prints each signal, and exits on USR2. Signals are relayed in order, so a
// duplicate of an earlier one would be printed before the USR2.
func echoSignals() {
	signals := make(chan os.Signal, 64)
	for _, sig := range relayed {
		signal.Notify(signals, sig)
	}
	fmt.Println("#listening")
	for sig := range signals {
		if sig == syscall.SIGUSR2 {
			// Go hands over signals that arrive together by number, so TERM may trail.
			signal.Stop(signals)
			for len(signals) > 0 {
				fmt.Println("got", <-signals)
			}
			os.Exit(0)
		}
		fmt.Println("got", sig)
	}
}

func self(t *testing.T) string {
	t.Helper()
	path, err := os.Executable()
	must(t, err)
	return path
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wrapper is a running wrapper, in a session of its own, and its output so far.
type wrapper struct {
	t      *testing.T
	cmd    *exec.Cmd
	input  io.WriteCloser
	output *bufio.Scanner
	lines  []string
}

func wrapped(t *testing.T, command ...string) *exec.Cmd {
	cmd := exec.Command(self(t), append([]string{"wrap"}, command...)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return cmd
}

func startOnPipes(t *testing.T, cmd *exec.Cmd) *wrapper {
	t.Helper()
	output, writeEnd, err := os.Pipe()
	must(t, err)
	cmd.Stdout = writeEnd
	if cmd.Stderr == nil {
		cmd.Stderr = writeEnd
	}
	input, err := cmd.StdinPipe()
	must(t, err)
	must(t, errors.Join(cmd.Start(), writeEnd.Close()))
	return watch(t, cmd, input, output)
}

func startOnTerminal(t *testing.T, cmd *exec.Cmd) *wrapper {
	t.Helper()
	if _, err := os.Stat("/dev/ptmx"); err != nil {
		t.Skipf("needs a pseudo-terminal: %v", err)
	}
	terminal, err := pty.Start(cmd)
	must(t, err)
	return watch(t, cmd, terminal, terminal)
}

func watch(t *testing.T, cmd *exec.Cmd, input io.WriteCloser, output *os.File) *wrapper {
	killGroup := func() { _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	watchdog := time.AfterFunc(patience, killGroup)
	t.Cleanup(func() {
		watchdog.Stop()
		if cmd.ProcessState == nil {
			killGroup()
			_ = cmd.Wait()
		}
		_ = output.Close()
	})
	return &wrapper{t: t, cmd: cmd, input: input, output: bufio.NewScanner(output)}
}

// await reads until each text has appeared, at any time since the start.
func (w *wrapper) await(texts ...string) {
	w.t.Helper()
	for _, text := range texts {
		w.awaitCount(text, 1)
	}
}

func (w *wrapper) awaitCount(text string, count int) {
	w.t.Helper()
	for w.count(text) < count {
		if !w.output.Scan() {
			w.t.Fatalf("want %d of %q in the output %q", count, text, w.lines)
		}
		w.lines = append(w.lines, w.output.Text())
	}
}

func (w *wrapper) count(text string) int {
	return strings.Count(strings.Join(w.lines, "\n"), text)
}

func (w *wrapper) send(sig syscall.Signal) {
	w.t.Helper()
	must(w.t, w.cmd.Process.Signal(sig))
}

func (w *wrapper) typeIn(text string) {
	w.t.Helper()
	_, err := io.WriteString(w.input, text)
	must(w.t, err)
}

// finish reads the rest of the output, and checks how the wrapper ended.
func (w *wrapper) finish(want string) {
	w.t.Helper()
	for w.output.Scan() {
		w.lines = append(w.lines, w.output.Text())
	}
	_ = w.cmd.Wait()
	if got := w.cmd.ProcessState.String(); got != want {
		w.t.Errorf("ended with %q, want %q; output %q", got, want, w.lines)
	}
}

// finishEcho ends an echo-signals job, and checks how often it got each signal.
func (w *wrapper) finishEcho(times int, signals ...syscall.Signal) {
	w.t.Helper()
	w.send(syscall.SIGUSR2)
	w.finish("exit status 0")
	for _, sig := range signals {
		if got := w.count("got " + sig.String()); got != times {
			w.t.Errorf("the job got %q %d times, want %d", sig, got, times)
		}
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting until", what)
		}
	}
}
