package launch

import (
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"whymem/internal/units"
)

// Exit is how one process ended.
type Exit struct {
	PID    int
	Code   int            // 0 if killed
	Signal syscall.Signal // 0 unless killed
	// MaxRSS is the peak, in bytes, of the process or of any child it waited for. It
	// spans exec, so for the job it is at least our own RSS at the fork.
	MaxRSS int64
}

func newExit(pid int, status syscall.WaitStatus, usage *syscall.Rusage) Exit {
	exit := Exit{PID: pid, MaxRSS: usage.Maxrss * units.KiB}
	if status.Signaled() {
		exit.Signal = status.Signal()
	} else {
		exit.Code = status.ExitStatus()
	}
	return exit
}

// Status is what a shell would put in $?: the code, or 128 plus the signal.
func (e Exit) Status() int {
	if e.Signal != 0 {
		return 128 + int(e.Signal)
	}
	return e.Code
}

// Mirror ends this process as e ended, and does not return. Dying of the same signal
// matters: a shell leaves a loop on Ctrl-C only if its command died of INT.
func Mirror(e Exit) {
	if canRaise(e.Signal) {
		signal.Reset(e.Signal)
		// Sent to this very thread, it is handled before the call returns.
		runtime.LockOSThread()
		_ = syscall.Tgkill(os.Getpid(), syscall.Gettid(), e.Signal)
	}
	os.Exit(e.Status())
}

// canRaise is true for the signals that Go dies of quietly. PID 1 is immune to its own
// signals, and Go would then exit with 2.
func canRaise(sig syscall.Signal) bool {
	return os.Getpid() != 1 && (sig == syscall.SIGINT || sig == syscall.SIGTERM || sig == syscall.SIGHUP)
}
