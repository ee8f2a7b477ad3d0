package inject

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"whymem/internal/sys/procfs"
)

// withRoot is a refusal that root would not get, and withCapability one that only CAP_SYS_PTRACE lifts.
type (
	withRoot       struct{ error }
	withCapability struct{ error }
)

// Advice gives the command that would work in place of one that was refused.
func Advice(refusal error, pid int) string {
	switch {
	case errors.As(refusal, &withCapability{}):
		return "give this container CAP_SYS_PTRACE: `docker run --cap-add SYS_PTRACE`, or `kubectl debug --profile=general`"
	case errors.As(refusal, &withRoot{}) && os.Geteuid() == 0:
		return "run whymem on the host, or under `kubectl debug --profile=sysadmin`"
	case errors.As(refusal, &withRoot{}):
		return fmt.Sprintf("try: sudo whymem attach --inject %d", pid)
	default:
		return fmt.Sprintf("`whymem attach %d` looks from outside, and `whymem run -- COMMAND` sees it all from the start", pid)
	}
}

// whyDenied explains why the kernel will not let us trace a process.
func whyDenied(proc *procfs.FS, handle *procfs.Process) error {
	const onlyRoot, nobody = 2, 3
	owner, _ := handle.Owner()
	switch scope := proc.YamaScope(); {
	case scope == nobody:
		return errors.New("Yama lets nobody trace a process here (kernel.yama.ptrace_scope is 3)") //nolint:staticcheck // a name
	case os.Geteuid() == 0:
		return withCapability{errors.New("root lacks the capability to trace it")}
	case owner.UID != os.Geteuid():
		return withRoot{errors.New("it is another user's")}
	case handle.IsHidden():
		return withRoot{errors.New("it is setuid, privileged or not dumpable")}
	case scope > 0 && scope <= onlyRoot:
		return withRoot{fmt.Errorf("Yama forbids tracing it (kernel.yama.ptrace_scope is %d)", scope)} //nolint:staticcheck // a name
	default:
		return withRoot{errors.New("a security module forbids tracing it")}
	}
}

// checkTraceable looks for what else forbids entering a process.
func checkTraceable(proc *procfs.FS, handle *procfs.Process) error {
	tracing, err := handle.Tracing()
	self := proc.Process(os.Getpid())
	defer self.Close()
	ours, _ := self.Tracing()
	switch {
	case err != nil:
		return err
	case tracing.Tracer != 0:
		return fmt.Errorf("a debugger, process %d, is tracing it", tracing.Tracer)
	case tracing.IsStopped:
		return errors.New("it is stopped, until it gets SIGCONT")
	case tracing.Seccomp == unix.SECCOMP_MODE_STRICT:
		return errors.New("strict seccomp forbids it nearly every system call")
	case tracing.Seccomp == unix.SECCOMP_MODE_FILTER:
		return checkSeccomp(handle.PID, ours.Seccomp == tracing.Seccomp && ours.Filters == tracing.Filters)
	default:
		return nil
	}
}
