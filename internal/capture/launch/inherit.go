package launch

import (
	"runtime"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// What whymem's parent had ignored and blocked, and the job must start with too.
var ignoredAtStart, blockedAtStart = inheritedSignals()

// needed are signals that we cannot ignore even for the time of a fork: the kernel would discard the status of a job
// that ends at once, and Go would lose its way to preempt.
var needed = []syscall.Signal{syscall.SIGCHLD, syscall.SIGURG}

func inheritedSignals() (ignored []syscall.Signal, blocked signalSet) {
	const lastSignal = 64
	all, blocked := signalsAtStart()
	for sig := syscall.Signal(1); sig <= lastSignal; sig++ {
		if all.has(sig) && !slices.Contains(needed, sig) {
			ignored = append(ignored, sig)
		}
	}
	return ignored, blocked
}

// maskForChildren sets the blocked signals of the children that this goroutine starts until the result is called.
// A child takes its mask from the thread that forks.
func maskForChildren(blocked signalSet) (restore func()) {
	runtime.LockOSThread()
	var wanted, before unix.Sigset_t
	wanted.Val[0] = uint64(blocked)
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &wanted, &before) // fails only on bad arguments
	return func() {
		_ = unix.PthreadSigmask(unix.SIG_SETMASK, &before, nil)
		runtime.UnlockOSThread()
	}
}
