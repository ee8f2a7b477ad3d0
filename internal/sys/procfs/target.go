package procfs

import (
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// ticksPerSecond is USER_HZ, which is the same on every architecture that we run on.
const ticksPerSecond = 100

// Age is how many seconds ago the process started.
func (s Stat) Age() float64 {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now)
	return max(float64(now.Nano())/1e9-float64(s.Started)/ticksPerSecond, 0)
}

// IsHidden reports whether we may read only the process's counters, and not its mappings, environment and files.
func (p *Process) IsHidden() bool {
	_, err := os.Readlink(p.path + "exe")
	return os.IsPermission(err)
}

// RunsOurProgram reports whether the process runs the same file as we do.
func (p *Process) RunsOurProgram() bool {
	theirs, err := os.Stat(p.path + "exe")
	ours, ourErr := os.Stat(p.fs.Root + "/" + strconv.Itoa(os.Getpid()) + "/exe")
	return err == nil && ourErr == nil && os.SameFile(theirs, ours)
}

// Tmpfs is FS.Tmpfs for the process's own mounts, which in a container are not ours.
func (p *Process) Tmpfs() map[uint64]string { return p.fs.tmpfsIn(p.path + "mountinfo") }

// SharedMemory is the path by which we reach the process's /dev/shm.
func (p *Process) SharedMemory() string { return p.path + "root/dev/shm" }
