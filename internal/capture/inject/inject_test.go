package inject

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"whymem/internal/capture/proctree"
	"whymem/internal/sys/procfs"
	"whymem/internal/sys/ptrace"
	"whymem/probe"
	"whymem/test/harness"
)

func TestTheRequestMatchesTheHeader(t *testing.T) {
	source := "#include <stddef.h>\n#include \"stub.h\"\n"
	assert := func(expression string, want any) {
		source += fmt.Sprintf("_Static_assert(%s == %d, %[1]q);\n", expression, want)
	}
	for field := range reflect.TypeFor[request]().Fields() {
		name := strings.ToLower(regexp.MustCompile(`([a-z])([A-Z])`).ReplaceAllString(field.Name, "${1}_$2"))
		assert("offsetof(struct wm_request, "+name+")", field.Offset)
	}
	assert("sizeof(struct wm_request)", len(encode(&request{})))
	for name, state := range map[string]int{"WM_QUEUED": queued, "WM_CANCELLED": cancelled, "WM_ENTERED": entered, "WM_FAILED": failed} {
		assert(name, state)
	}
	command := exec.Command("cc", "-fsyntax-only", "-I"+filepath.Join(harness.Root(), "probe/src/core"), "-xc", "-")
	command.Stdin = strings.NewReader(source)
	if output, err := command.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
}

// A call whose end is not recognised is left to return through the signal frame, as it does when whymem is killed.
func TestAThreadRestoresItselfWithoutUs(t *testing.T) {
	const job = `
import math, select, signal, time
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
def total(): return sum(math.sqrt(n) * 1.5 / (n + 0.25) for n in range(5000))
expected = total()
print("ready", flush=True)
while not select.select([0], [], [], 0.001)[0]:
    assert total() == expected and signal.pthread_sigmask(signal.SIG_BLOCK, []) == {signal.SIGUSR2}
`
	held := harness.StartHeld(t, exec.Command(harness.Python(t), "-c", job))
	in, e := &Injector{proc: procfs.New("/proc")}, &entry{}
	p := &proctree.Process{Handle: in.proc.Process(held.Cmd.Process.Pid)}
	if err := in.examine(e, p); errors.As(err, &withRoot{}) && os.Geteuid() != 0 {
		t.Skip(err)
	} else if err != nil {
		t.Fatal(err)
	}
	defer e.close()
	calls := 0
	harness.WaitFor(t, "50 calls", func() bool {
		_ = ptrace.WhileStopped(p.Handle.PID, func(thread *ptrace.Thread) error {
			if !e.isAtSafePoint(thread, e.memory, ^uint64(1<<(syscall.SIGUSR2-1))) || thread.WriteCode(e.request.Stub, probe.Stub()) != nil {
				return nil
			}
			_, hasBegun, err := thread.Call(e.memory, e.request.Stub, 0, func(frame uint64) []byte {
				e.request.SignalFrame = frame
				return encode(&e.request)
			})
			if hasBegun && err != nil {
				calls++
			}
			return nil
		})
		return calls == 50 || harness.HasEnded(p.Handle.PID)
	})
	if result := held.Finish(); result.Code != 0 || calls < 50 {
		t.Errorf("after %d calls: %+v", calls, result)
	}
}
