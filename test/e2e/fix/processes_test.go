package fix_test

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"whymem/test/harness"
)

// awaitPID waits for a job to write a PID into a file.
func awaitPID(t *testing.T, path string) (pid int) {
	t.Helper()
	harness.WaitFor(t, path, func() bool {
		text, _ := os.ReadFile(path)
		pid, _ = strconv.Atoi(strings.TrimSpace(string(text)))
		return strings.HasSuffix(string(text), "\n")
	})
	return pid
}

func TestASignalEndsTheTreeAndPrintsTheTable(t *testing.T) {
	for name, c := range map[string]struct {
		signal syscall.Signal
		sign   int
	}{"Ctrl-C": {syscall.SIGINT, -1}, "TERM": {syscall.SIGTERM, 1}} {
		t.Run(name, func(t *testing.T) {
			fix := start(t, []string{"--variant=slow=sleep 600 & echo $! > pid; wait"}, []string{"true"})
			worker := awaitPID(t, filepath.Join(fix.Dir, "pid"))
			if err := syscall.Kill(c.sign*fix.Process.Pid, c.signal); err != nil {
				t.Fatal(err)
			}
			printed := fix.Wait()
			harness.WantText(t, printed.Stdout, "interrupted", "\nuntreated ")
			if printed.Signal != c.signal || strings.Contains(printed.Stdout, "slow") || syscall.Kill(worker, 0) == nil {
				t.Errorf("%+v; the worker: %v", printed, syscall.Kill(worker, 0))
			}
		})
	}
}

func TestNothingOfOneRunIsLeftInTheNext(t *testing.T) {
	flags := []string{"--json", "--runs=1", "--variant=next=! kill -0 $(cat pid)"}
	printed := start(t, flags, []string{"sh", "-c", "trap '' TERM; sleep 600 & echo $! > pid"}).Wait()
	if run, hasFailed := row(t, decode(t, printed), "next").Failure(); hasFailed {
		t.Errorf("the first run's daemon still ran: %+v", run)
	}
}

func TestEachRunReadsAFileOnStdinFromItsStart(t *testing.T) {
	folder := t.TempDir()
	input, err := os.Open(harness.Write(t, folder, "input", "data\n"))
	if err != nil {
		t.Fatal(err)
	}
	defer input.Close()
	command := harness.Command(folder, "fix", "--runs=1", "--variant=again=cat >> seen", "--", "sh", "-c", "cat >> seen")
	command.Stdin = input
	printed := harness.Start(t, command).Wait()
	if seen, _ := os.ReadFile(filepath.Join(folder, "seen")); string(seen) != "data\ndata\n" {
		t.Errorf("the runs read %q: %+v", seen, printed)
	}
}
