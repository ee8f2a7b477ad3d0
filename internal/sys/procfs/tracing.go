package procfs

import (
	"bytes"
	"os"
	"strconv"
)

// Tracing is what matters in /proc/PID/status to one who would trace the process.
type Tracing struct {
	Tracer    int
	IsStopped bool
	// Seccomp is the mode. Filters is 0 before Linux 5.9.
	Seccomp, Filters int
	// Caught has a bit for each signal that has a handler.
	Caught uint64
}

// Tracing reads it.
func (p *Process) Tracing() (tracing Tracing, err error) {
	text, err := p.read("status")
	for line := range bytes.Lines(text) {
		switch key, value, _ := bytes.Cut(bytes.TrimSpace(line), []byte(":\t")); string(key) {
		case "State":
			tracing.IsStopped = bytes.HasPrefix(value, []byte("T"))
		case "TracerPid":
			tracing.Tracer = int(number(value, 10))
		case "Seccomp":
			tracing.Seccomp = int(number(value, 10))
		case "Seccomp_filters":
			tracing.Filters = int(number(value, 10))
		case "SigCgt":
			tracing.Caught = number(value, 16)
		}
	}
	return tracing, err
}

// WaitingCall is the system call in which the main thread sleeps, or -1.
func (p *Process) WaitingCall() int {
	text, _ := p.read("syscall")
	first, _ := field(text)
	if call, err := strconv.Atoi(string(first)); err == nil {
		return call
	}
	return -1
}

// WritableMemory is refused to one who may not trace the process.
func (p *Process) WritableMemory() (*os.File, error) { return os.OpenFile(p.path+"mem", os.O_RDWR, 0) }

// Executable is the program's path as its mappings have it, or "".
func (p *Process) Executable() string {
	path, _ := os.Readlink(p.path + "exe")
	return path
}

// Root is the path by which we reach the process's root folder.
func (p *Process) Root() string { return p.path + "root" }

// YamaScope is kernel.yama.ptrace_scope, or 0 without Yama.
func (fs *FS) YamaScope() int {
	text, _ := os.ReadFile(fs.Root + "/sys/kernel/yama/ptrace_scope")
	return int(number(bytes.TrimSpace(text), 10))
}
