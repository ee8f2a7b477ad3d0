package harness

import (
	"os"
	"os/exec"
	"syscall"
	"testing"
)

// Unshared prepares whymem to run in new namespaces, after a shell command has set them up.
func Unshared(t testing.TB, namespaces uintptr, setUp, folder string, arguments ...string) *exec.Cmd {
	t.Helper()
	attributes := func() *syscall.SysProcAttr {
		// Asked for as Unshareflags, a mount namespace is also made private.
		wanted := &syscall.SysProcAttr{Cloneflags: namespaces, Unshareflags: syscall.CLONE_NEWNS}
		if os.Geteuid() != 0 {
			wanted.Cloneflags |= syscall.CLONE_NEWUSER
			wanted.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
			wanted.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
		}
		return wanted
	}
	trial := exec.Command("/bin/sh", "-c", setUp)
	trial.Dir, trial.SysProcAttr = folder, attributes()
	if output, err := trial.CombinedOutput(); err != nil {
		t.Skipf("cannot run %q in new namespaces here: %v %s", setUp, err, output)
	}
	command := Command(folder, arguments...)
	command.Path, command.Args = "/bin/sh", append([]string{"sh", "-c", setUp + ` && exec "$@"`, "sh"}, command.Args...)
	command.SysProcAttr = attributes()
	return command
}
