package inject

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"whymem/internal/sys/ptrace"
)

// The probe cannot do without the first of these. Of the others it survives a refusal, but not a kill.
var (
	neededCalls = map[string]uint32{
		"socket": unix.SYS_SOCKET, "connect": unix.SYS_CONNECT, "getsockopt": unix.SYS_GETSOCKOPT, "sendmsg": unix.SYS_SENDMSG,
		"mmap": unix.SYS_MMAP, "mprotect": unix.SYS_MPROTECT, "openat": unix.SYS_OPENAT, "getpid": unix.SYS_GETPID,
		"sched_yield": unix.SYS_SCHED_YIELD, "rt_sigreturn": unix.SYS_RT_SIGRETURN, "rt_sigprocmask": unix.SYS_RT_SIGPROCMASK,
	}
	otherCalls = map[string]uint32{
		"memfd_create": unix.SYS_MEMFD_CREATE, "ftruncate": unix.SYS_FTRUNCATE, "fallocate": unix.SYS_FALLOCATE, "unlinkat": unix.SYS_UNLINKAT,
		"munmap": unix.SYS_MUNMAP, "madvise": unix.SYS_MADVISE, "read": unix.SYS_READ, "write": unix.SYS_WRITE, "close": unix.SYS_CLOSE,
		"fstat": unix.SYS_FSTAT, "fstatfs": unix.SYS_FSTATFS, "readlinkat": unix.SYS_READLINKAT, "gettid": unix.SYS_GETTID,
		"geteuid": unix.SYS_GETEUID, "getppid": unix.SYS_GETPPID, "prlimit64": unix.SYS_PRLIMIT64, "futex": unix.SYS_FUTEX,
		"nanosleep": unix.SYS_NANOSLEEP, "clock_gettime": unix.SYS_CLOCK_GETTIME, "prctl": unix.SYS_PRCTL, "tgkill": unix.SYS_TGKILL,
		"clone": unix.SYS_CLONE, "wait4": unix.SYS_WAIT4, "waitid": unix.SYS_WAITID, "close_range": unix.SYS_CLOSE_RANGE,
		"setpgid": unix.SYS_SETPGID, "chdir": unix.SYS_CHDIR, "fcntl": unix.SYS_FCNTL, "sigaltstack": unix.SYS_SIGALTSTACK,
		"rt_sigaction": unix.SYS_RT_SIGACTION, "setitimer": unix.SYS_SETITIMER, "timer_create": unix.SYS_TIMER_CREATE,
		"timer_settime": unix.SYS_TIMER_SETTIME,
	}
)

var errHiddenFilter = errors.New("it has a seccomp filter that could kill it for the probe's system calls, and only root on the host may read that")

// checkSeccomp runs a process's filters on the probe's calls. Filters that cannot be read pass only if we have as many
// ourselves: those are the container runtime's, which refuse a call and do not kill.
func checkSeccomp(pid int, hasAsManyAsWe bool) error {
	var filters [][]unix.SockFilter
	err := ptrace.ErrBusy
	for tries := 0; errors.Is(err, ptrace.ErrBusy) && tries < stopsPerTick; tries++ {
		err = ptrace.WhileStopped(pid, func(thread *ptrace.Thread) (err error) {
			filters, err = thread.SeccompFilters()
			return err
		})
	}
	if err != nil && !hasAsManyAsWe {
		return withRoot{errHiddenFilter}
	}
	for _, filter := range filters {
		if err := checkFilter(filter); err != nil {
			return err
		}
	}
	return nil
}

func checkFilter(filter []unix.SockFilter) error {
	instructions := make([]bpf.Instruction, len(filter))
	for i, raw := range filter {
		instructions[i] = bpf.RawInstruction{Op: raw.Code, Jt: raw.Jt, Jf: raw.Jf, K: raw.K}.Disassemble()
	}
	machine, err := bpf.NewVM(instructions)
	if err != nil {
		return fmt.Errorf("its seccomp filter cannot be checked: %w", err)
	}
	calls := maps.Clone(neededCalls)
	maps.Copy(calls, otherCalls)
	for _, name := range slices.Sorted(maps.Keys(calls)) {
		// The machine loads words as from a packet. The first argument matters only to socket.
		data, _ := binary.Append(nil, binary.BigEndian, [16]uint32{calls[name], ptrace.AuditArch, 4: unix.AF_UNIX})
		result, _ := machine.Run(data)
		_, isNeeded := neededCalls[name]
		switch action := uint32(result) & unix.SECCOMP_RET_ACTION_FULL; {
		case action == unix.SECCOMP_RET_KILL_PROCESS, action == unix.SECCOMP_RET_KILL_THREAD, action == unix.SECCOMP_RET_TRAP,
			action == unix.SECCOMP_RET_ERRNO && isNeeded:
			return fmt.Errorf("its seccomp filter forbids %s, which the probe calls", name)
		}
	}
	return nil
}
