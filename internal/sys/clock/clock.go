// Package clock reads the kernel's clocks. Costs are measured in CPU time, because wall time also counts the time in
// which the job had the core.
package clock

import (
	"time"

	"golang.org/x/sys/unix"
)

// Clock is the time as the recorder sees it. Tests replace it.
type Clock struct {
	Now       func() time.Time
	Sleep     func(time.Duration)
	ThreadCPU func() time.Duration
}

// System returns the real clock.
func System() Clock { return Clock{time.Now, time.Sleep, ThreadCPU} }

// ThreadCPU is the CPU time of the calling thread. Lock the goroutine to its thread first.
func ThreadCPU() time.Duration { return read(unix.CLOCK_THREAD_CPUTIME_ID) }

// ProcessCPU is the CPU time of a process, or of this one if pid is 0.
func ProcessCPU(pid int) time.Duration {
	const scheduledTime = 2
	return read(int32(^pid<<3 | scheduledTime)) // see clock_getcpuclockid
}

// Monotonic is the clock that the probe reads too.
func Monotonic() time.Duration { return read(unix.CLOCK_MONOTONIC) }

// SinceBoot includes the time in which the machine was suspended.
func SinceBoot() time.Duration { return read(unix.CLOCK_BOOTTIME) }

func read(id int32) time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(id, &now) // fails only for a process that is gone, which reads as 0
	return time.Duration(now.Nano())
}

// Seconds converts a time as the recording has it.
func Seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }
