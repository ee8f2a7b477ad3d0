package inject

import (
	"io"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"whymem/internal/sys/ptrace"
)

// partialCalls return early with a part of their work done if they are interrupted.
var partialCalls = []int{unix.SYS_WRITE, unix.SYS_WRITEV, unix.SYS_SENDTO, unix.SYS_SENDMSG, unix.SYS_SENDFILE, unix.SYS_SPLICE}

// isAtSafePoint reports whether a thread can hold no lock of malloc's or of the loader's: it waits in a system call, or
// runs the interpreter's own code outside a signal handler. caught has a bit for each signal that has a handler.
func (p *program) isAtSafePoint(thread *ptrace.Thread, memory io.ReaderAt, caught uint64) bool {
	// A coroutine's stack, or one for signals, may be too small.
	if stack := p.maps.Find(thread.SP()); stack == nil || stack.Path != "[stack]" {
		return false
	}
	code := p.maps.Find(thread.PC())
	if code == nil || strings.HasPrefix(fileOf(*code), "ld-") {
		return false
	}
	if call, isWaiting := thread.Waiting(memory); isWaiting {
		// glibc waits like this for a lock, maybe while it holds another. A fork holds all of malloc's.
		const futexWait, contended = 0, 2
		isLocking := call == unix.SYS_FUTEX && thread.Argument(1)&0x7f == futexWait && uint32(thread.Argument(2)) == contended
		return !isLocking && !slices.Contains([]uint64{unix.SYS_CLONE, unix.SYS_CLONE3, unix.SYS_MMAP, unix.SYS_MUNMAP, unix.SYS_MREMAP,
			unix.SYS_MPROTECT, unix.SYS_MADVISE, unix.SYS_BRK}, call)
	}
	mask, err := thread.Mask()
	return err == nil && mask&caught == 0 && code.Inode == p.interpreter.Inode && code.Device == p.interpreter.Device
}
