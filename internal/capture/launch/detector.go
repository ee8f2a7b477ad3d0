package launch

import (
	"os"
	"strconv"
	"strings"
	"syscall"
)

// A detector tells a signal sent to us alone from one sent to our whole process group
// or cgroup, which the job has already received. The signal itself does not say, and
// many programs take a second INT or TERM to mean "skip the checkpoint".
//
// It is an idle cat in our group with the relayed signals blocked, so those sent to it
// stay pending, where /proc shows them. It reads a pipe that only we hold open, and so
// ends with us however we end.
type detector struct {
	pid      int
	lifeline *os.File
}

// signalSet is the kernel's mask: signal N is bit N-1.
type signalSet uint64

func setOf(signals ...syscall.Signal) (set signalSet) {
	for _, sig := range signals {
		set |= 1 << (sig - 1)
	}
	return set
}

func (s signalSet) has(sig syscall.Signal) bool {
	return s&setOf(sig) != 0
}

// detectorProgram is a variable so that tests can take it away.
var detectorProgram = "/bin/cat"

// startDetector returns nil where there is no cat, or /proc is another PID namespace's.
func startDetector() *detector {
	if self, err := os.Readlink("/proc/self"); err != nil || self != strconv.Itoa(os.Getpid()) {
		return nil
	}
	input, lifeline, err := os.Pipe()
	if err != nil {
		return nil
	}
	defer func() { _ = input.Close() }()

	defer maskForChildren(setOf(relayed...))()

	// cat needs some stdout and stderr, but must not keep the job's open.
	files := []uintptr{input.Fd(), input.Fd(), input.Fd()}
	pid, err := syscall.ForkExec(detectorProgram, []string{"cat"}, &syscall.ProcAttr{Dir: "/", Files: files})
	if err != nil {
		_ = lifeline.Close()
		return nil
	}
	return &detector{pid: pid, lifeline: lifeline}
}

// pending reads the signals sent to the detector so far from /proc/PID/status.
func (w *detector) pending() (set signalSet, known bool) {
	if w == nil {
		return 0, false
	}
	status, err := os.ReadFile("/proc/" + strconv.Itoa(w.pid) + "/status")
	if err != nil {
		return 0, false
	}
	_, rest, _ := strings.Cut(string(status), "\nShdPnd:\t")
	mask, _, _ := strings.Cut(rest, "\n")
	bits, err := strconv.ParseUint(mask, 16, 64)
	return signalSet(bits) & setOf(relayed...), err == nil
}

// stop kills and reaps the detector. It needs children.mu, so that the reaper cannot get there first.
func (w *detector) stop() {
	if w == nil {
		return
	}
	_ = syscall.Kill(w.pid, syscall.SIGKILL)
	_, _ = syscall.Wait4(w.pid, nil, 0, nil)
	_ = w.lifeline.Close()
}
