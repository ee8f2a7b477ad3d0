package harness

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// patience is how long anything may take on a busy machine. Only a failing test waits for it.
const patience = 2 * time.Minute

// Result is what a finished command left.
type Result struct {
	Stdout, Stderr string
	Code           int // -1 if a signal ended it
	Signal         syscall.Signal
}

// Command prepares whymem to run in folder, without the variables of a Slurm job that the tests may be part of.
func Command(folder string, arguments ...string) *exec.Cmd {
	command := exec.Command(Binary, arguments...)
	command.Dir = folder
	command.Env = slices.DeleteFunc(command.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "SLURM_") })
	return command
}

// Whymem runs whymem in folder, to its end.
func Whymem(t testing.TB, folder string, arguments ...string) Result {
	t.Helper()
	return Start(t, Command(folder, arguments...)).Wait()
}

// Process is a command that was started.
type Process struct {
	*exec.Cmd
	t      testing.TB
	output string
}

// Start starts a command in a process group of its own, which is killed when the test ends. Its output goes to
// files, so that a job which outlives it can go on writing.
func Start(t testing.TB, command *exec.Cmd) *Process {
	t.Helper()
	p, err := TryStart(t, command)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// TryStart is Start for a command that needs privileges, whose test skips without them.
func TryStart(t testing.TB, command *exec.Cmd) (*Process, error) {
	t.Helper()
	p := &Process{Cmd: command, t: t, output: t.TempDir()}
	stdout, stderr := p.create("stdout"), p.create("stderr")
	defer stdout.Close()
	defer stderr.Close()
	command.Stdout, command.Stderr = stdout, stderr
	if command.SysProcAttr == nil {
		command.SysProcAttr = &syscall.SysProcAttr{}
	}
	command.SysProcAttr.Setpgid = true
	if err := command.Start(); err != nil {
		return nil, err
	}
	t.Cleanup(func() {
		p.killGroup()
		_ = command.Wait()
	})
	return p, nil
}

func (p *Process) create(name string) *os.File {
	file, err := os.Create(filepath.Join(p.output, name))
	if err != nil {
		p.t.Fatal(err)
	}
	return file
}

func (p *Process) read(name string) string {
	text, _ := os.ReadFile(filepath.Join(p.output, name))
	return string(text)
}

// Said is what the command has written to stderr so far.
func (p *Process) Said() string { return p.read("stderr") }

func (p *Process) killGroup() { _ = syscall.Kill(-p.Process.Pid, syscall.SIGKILL) }

// Await waits for a whole line of stdout that starts with prefix, and returns the rest of it.
func (p *Process) Await(prefix string) (rest string) {
	p.t.Helper()
	if !eventually(func() bool {
		for line := range strings.Lines(p.read("stdout")) {
			if strings.HasPrefix(line, prefix) && strings.HasSuffix(line, "\n") {
				rest = strings.TrimSpace(line[len(prefix):])
				return true
			}
		}
		return false
	}) {
		p.t.Fatalf("%q never printed %q\nstdout: %s\nstderr: %s", p.Args, prefix, p.read("stdout"), p.read("stderr"))
	}
	return rest
}

// Wait waits for the command's end.
func (p *Process) Wait() Result {
	p.t.Helper()
	watchdog := time.AfterFunc(patience, p.killGroup)
	err := p.Cmd.Wait()
	if !watchdog.Stop() || p.ProcessState == nil {
		p.t.Fatalf("%q did not end: %v\nstderr: %s", p.Args, err, p.read("stderr"))
	}
	result := Result{Stdout: p.read("stdout"), Stderr: p.read("stderr"), Code: p.ProcessState.ExitCode()}
	if status := p.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		result.Signal = status.Signal()
	}
	return result
}

// WaitFor polls until a condition holds.
func WaitFor(t testing.TB, what string, holds func() bool) {
	t.Helper()
	if !eventually(holds) {
		t.Fatalf("gave up waiting for %s", what)
	}
}

func eventually(holds func() bool) bool {
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}
