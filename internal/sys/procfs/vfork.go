package procfs

import "golang.org/x/sys/unix"

// BorrowsMemoryOf is true of a child of vfork or posix_spawn, which until its exec shows its parent's pages as its alone.
// Containers often forbid kcmp; a real fork differs from its parent at least in the pages of files.
func (p *Process) BorrowsMemoryOf(parent *Process) bool {
	const compareMemory = 1
	order, _, failure := unix.Syscall6(unix.SYS_KCMP, uintptr(p.PID), uintptr(parent.PID), compareMemory, 0, 0, 0)
	if failure == 0 {
		return order == 0
	}
	own, err := p.Status()
	others, _ := parent.Status()
	return err == nil && own.File == others.File && own.Tables == others.Tables && own.Peak == others.Peak
}
