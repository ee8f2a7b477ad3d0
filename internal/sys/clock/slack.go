package clock

import (
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// While a goroutine runs, Go's monitor thread wakes every 20 µs, which adds a tenth to the cost of our readings. With
// this slack the kernel wakes it less often, and Go's own timers are no finer.
const timerSlack = time.Millisecond

// RelaxTimers lets this process's timers be late by timerSlack. Children inherit that, so call it after the job has started.
func RelaxTimers() {
	// Nothing else reaches a thread that runs no goroutine. After a failure we only cost more.
	_, _, _ = syscall.AllThreadsSyscall(unix.SYS_PRCTL, unix.PR_SET_TIMERSLACK, uintptr(timerSlack), 0)
}
