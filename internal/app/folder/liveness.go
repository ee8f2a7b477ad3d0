package folder

import (
	"os"
	"time"

	"whymem/internal/record"
	"whymem/internal/sys/procfs"

	"golang.org/x/sys/unix"
)

// lockWait is how long a network file system may keep the job waiting for a lock that it can do without. A pod whose
// CPU is throttled stands still for a tenth of that at a time, and must not lose its lock by it.
const lockWait = time.Second

// lockedByte lies far beyond the end of any recording, since over SMB a lock keeps readers from the bytes under it.
func lockedByte(kind int16) *unix.Flock_t { return &unix.Flock_t{Type: kind, Start: 1 << 40, Len: 1} }

// Lock marks a recording as being written until it is closed or we die, and reports whether it could.
// Unlike a PID, a lock means the same in every container.
func Lock(file *os.File) bool {
	descriptor, locked := file.Fd(), make(chan bool, 1)
	go func() { locked <- unix.FcntlFlock(descriptor, unix.F_OFD_SETLK, lockedByte(unix.F_WRLCK)) == nil }()
	select {
	case isLocked := <-locked:
		return isLocked
	case <-time.After(lockWait):
		return false
	}
}

func isLocked(file *os.File) (bool, error) {
	lock := lockedByte(unix.F_RDLCK)
	err := unix.FcntlFlock(file.Fd(), unix.F_OFD_GETLK, lock)
	return err == nil && lock.Type != unix.F_UNLCK, err
}

// StillRuns reports whether a recording's recorder and its job are alive on this machine.
func StillRuns(proc *procfs.FS, header record.Header) (recorder, job bool) {
	isAlive := func(who record.Identity) bool {
		return who.PID != 0 && header.Boot == proc.BootID() && record.Identity(proc.Identify(who.PID)) == who
	}
	return isAlive(header.Recorder), isAlive(header.Job)
}
