package procfs

import (
	"os"
	"strconv"

	"whymem/internal/sys/clock"
)

// ticksPerSecond is USER_HZ, which is the same on every architecture that we run on.
const ticksPerSecond = 100

// Age is how many seconds ago the process started.
func (s Stat) Age() float64 {
	return max(clock.SinceBoot().Seconds()-float64(s.Started)/ticksPerSecond, 0)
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

// Identity tells a process from a later one with the same PID.
type Identity struct {
	PID     int
	Started uint64
}

// Identify returns the zero Identity for a process that has ended.
func (fs *FS) Identify(pid int) Identity {
	process := fs.Process(pid)
	defer process.Close()
	stat, err := process.Stat()
	if err != nil || stat.Ended || stat.Size == 0 { // a killed process has no size while its memory is being freed
		return Identity{}
	}
	return Identity{pid, stat.Started}
}
