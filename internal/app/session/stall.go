package session

import (
	"time"

	"golang.org/x/sys/unix"

	"whymem/internal/sys/clock"
)

const (
	// stallSeconds is more than all the waits that are meant to follow a job's end, and half of the time that
	// Kubernetes and Slurm allow between TERM and KILL.
	stallSeconds = 15
	// idleCPU is what timers may take in a second. Even a throttled whymem takes more while it works on a verdict.
	idleCPU = 10 * time.Millisecond
)

// awaitStall returns once whymem has done nothing for a long time. It counts seconds and reads no clock, so that a
// whymem that was suspended is not taken for one that hangs.
func awaitStall() {
	for idle, before := 0, clock.ProcessCPU(0); idle < stallSeconds; {
		time.Sleep(time.Second)
		now := clock.ProcessCPU(0)
		if now-before < idleCPU && !awaitsReader() {
			idle++
		}
		before = now
	}
}

// awaitsReader is true while stderr is a full pipe, as under a pager.
func awaitsReader() bool {
	ready, err := unix.Poll([]unix.PollFd{{Fd: int32(unix.Stderr), Events: unix.POLLOUT}}, 0)
	return err == nil && ready == 0
}

// sayWithTimeout is for when stderr may be on the disk that hangs.
func sayWithTimeout(say func(string, ...any), message string) {
	said := make(chan struct{})
	go func() {
		say("%s", message)
		close(said)
	}()
	select {
	case <-said:
	case <-time.After(writeWait):
	}
}
