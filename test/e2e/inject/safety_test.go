package inject_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"whymem/test/harness"
)

var injections = flag.Int("injections", 16, "into busy jobs")

// removeFolder cleans up after a whymem that was killed.
func removeFolder(pid string) {
	if library := regexp.MustCompile(`/\S+/whymem-probe-injected\S+`).FindString(mapsOf(pid)); library != "" {
		_ = os.RemoveAll(filepath.Dir(library))
	}
}

func TestBusyJobsComeToNoHarm(t *testing.T) {
	t.Parallel()
	library, pythons := harness.Compile(t, harness.Testdata("lose.c"), "-shared", "-fPIC"), pythons(t)
	for i := range *injections {
		python, mode := pythons[i/2%len(pythons)], []string{"threads", "alone"}[i%2]
		t.Run(filepath.Base(python)+" "+mode, func(t *testing.T) {
			t.Parallel()
			job := harness.StartHeld(t, exec.Command(python, harness.Testdata("busy.py"), mode, library))
			v := inject(t, job.PIDs[0]).awaitProbe()
			if rand.N(2) == 0 {
				v.leave()
			} else {
				_ = v.Cmd.Process.Kill()
				time.Sleep(rand.N(1500 * time.Millisecond)) // before, while or after the probe goes quiet
				removeFolder(job.PIDs[0])
			}
			harness.WantText(t, wantUnharmed(t, job).Stdout, "done")
		})
	}
}

func TestTheProbeGoesQuietAndComesBack(t *testing.T) {
	t.Parallel()
	job := start(t, "joined")
	pid := job.PIDs[0]
	first := inject(t, pid).awaitProbe()
	second := inject(t, pid)
	harness.WaitFor(t, "a refusal", func() bool { return strings.Contains(second.Said(), "another whymem is inside it") })
	second.leave()
	_ = first.Cmd.Process.Kill()
	harness.WaitFor(t, "the table to go", func() bool { return !strings.Contains(mapsOf(pid), "whymem-table") })
	removeFolder(pid)
	wantFinding(t, inject(t, pid).awaitHolders(1), "python-retained", "jobs.py", "# leaks", "kept -> list")
	wantUnharmed(t, job)
}

func TestAnIdleProcessIsLeftAsItWas(t *testing.T) {
	t.Parallel()
	job := start(t, "idle")
	harness.WaitFor(t, "it to wait", func() bool {
		call, _ := os.ReadFile("/proc/" + job.PIDs[0] + "/syscall")
		return strings.HasPrefix(string(call), fmt.Sprint(syscall.SYS_READ, " "))
	})
	v := inject(t, job.PIDs[0])
	harness.WaitFor(t, "whymem to tell", func() bool { return strings.Contains(v.Said(), "is idle") })
	harness.WantText(t, strings.Join(v.leave().Notes, "\n"), "did not enter", "has run no Python")
	_, _ = job.Input.Write([]byte{'.'})
	if hasProbe := job.Await("woke"); hasProbe != "False" {
		t.Error("it loaded the probe after whymem had left")
	}
	wantUnharmed(t, job)
}
