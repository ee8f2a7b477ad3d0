package probe_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"whymem/internal/capture/probeipc"
	"whymem/test/harness"
)

func wantStacks(t *testing.T, job *job) {
	t.Helper()
	if job.table().Header.Flags&probeipc.HasStacks == 0 {
		t.Fatal("the agent did not start")
	}
}

func TestDaemonThreadsAllocateDuringShutdown(t *testing.T) {
	eachPython(t, withStacks, func(t *testing.T, python string) {
		for range 4 {
			job := start(t, python, harness.Testdata("daemons.py"))
			job.Await("ready")
			wantStacks(t, job)
			harness.Write(t, job.Dir, "done", "")
			job.table().RequestCensus(inSnapshot)
			job.finish()
		}
	})
}

func TestCensusRequestDuringExitHandlers(t *testing.T) {
	eachPython(t, withCensus, func(t *testing.T, python string) {
		job := start(t, python, harness.Testdata("exit_handler.py"))
		job.Await("ready")
		job.table().RequestCensus(inSnapshot)
		job.finish()
	})
}

func TestJobKeepsItsSitecustomizeAndPreload(t *testing.T) {
	preload := compileLibrary(t, "counting_malloc.c")
	eachPython(t, withStacks, func(t *testing.T, python string) {
		folder := t.TempDir()
		harness.Write(t, folder, "sitecustomize.py", "print('customized')")
		job := startWith(t, []string{"PYTHONPATH=" + folder, "LD_PRELOAD=" + preload}, python, "-c",
			"import ctypes; lib = ctypes.CDLL(None); lib.malloc(7654321); print(lib.marked_calls())")
		if got := job.finish(); got != "customized\n1\n" {
			t.Errorf("got %q", got)
		}
		wantStacks(t, job)
	})
}

func TestNoThreadOrDescriptorIsLeftAndForkDoesNotWarn(t *testing.T) {
	eachPython(t, withStacks, func(t *testing.T, python string) {
		job := start(t, python, "-W", "always", harness.Testdata("leftovers.py"))
		job.Await("ready")
		wantStacks(t, job)
		if job.table().Header.Flags&probeipc.HasCensus != 0 {
			takeCensus(t, job.table(), inPause)
			takeCensus(t, job.table(), inSnapshot)
		}
		got := job.finish()
		// The test may have inherited descriptors, which every child then has.
		bare := exec.Command(python, "-B", harness.Testdata("leftovers.py"))
		bare.Dir = job.Dir
		if want, err := bare.Output(); err != nil || got != string(want) || !strings.Contains(got, "threads 1,") {
			t.Errorf("got %q, and without the probe %q, %v", got, want, err)
		}
	})
}

func TestInterruptDuringStartupIsNotSwallowed(t *testing.T) {
	preload := compileLibrary(t, "interrupt_agent.c")
	eachPython(t, withStacks, func(t *testing.T, python string) {
		for _, flag := range []string{"-S", "-B"} {
			result := startWith(t, []string{"LD_PRELOAD=" + preload}, python, flag, "-c",
				"for _ in range(100): bytes(1000)\nprint('ran')").Wait()
			// From 3.15 the agent runs before Python has set its handler, and the signal itself ends the job.
			isInterrupted := strings.Contains(result.Stderr, "KeyboardInterrupt") || result.Signal == syscall.SIGINT
			if result.Code == 0 || result.Stdout != "interrupting\n" || !isInterrupted {
				t.Errorf("with %s: %+v", flag, result)
			}
		}
	})
}

func TestTracemallocBesideTheSmallObjectHook(t *testing.T) {
	eachPython(t, withStacks, func(t *testing.T, python string) {
		script := harness.Testdata("tracing.py")
		job := start(t, python, script)
		job.finish()
		small := liveByPlace(job.table(), probeipc.Small)
		for _, mark := range []string{"# before", "# after"} {
			if got := small[place{script, "<module>", harness.LineOf(t, script, mark)}]; got < 5e6 {
				t.Errorf("%s: %.0f bytes of small objects, so the hook was not armed", mark, got)
			}
		}
		start(t, python, "-X", "tracemalloc", script).finish()
	})
}

func TestThreadsForksAndSpawnsUnderRepeatedCensuses(t *testing.T) {
	eachPython(t, withCensus, func(t *testing.T, python string) {
		job := start(t, python, "-W", "ignore::DeprecationWarning", harness.Testdata("stress.py"))
		job.Await("ready")
		main := job.table()
		for range 15 {
			takeCensus(t, main, inSnapshot)
			job.accept()
		}
		if got := job.finish(); got != "ready\nintact\n" {
			t.Errorf("got %q", got)
		}
	})
}

func TestJobThatClosesEveryDescriptor(t *testing.T) {
	eachPython(t, withCensus, func(t *testing.T, python string) {
		job := start(t, python, harness.Testdata("closes_all.py"))
		harness.WaitFor(t, "the job to close its descriptors", func() bool { return exists(job.Dir, "closed") })
		if census := takeCensus(t, job.table(), inSnapshot); census.Objects == 0 {
			t.Errorf("the census saw nothing: %+v", census)
		}
		job.finish()
	})
}

func TestFileSizeLimitRaisesNoSignal(t *testing.T) {
	t.Parallel()
	program := harness.Compile(t, harness.Testdata("child.c"))
	if got := start(t, "sh", "-c", `ulimit -f 8 && exec "$0"`, program).finish(); got != childOutput {
		t.Errorf("got %q", got)
	}
}

func TestThreadsThatNeverAllocateGetNoArena(t *testing.T) {
	t.Parallel()
	job := start(t, harness.Compile(t, harness.Testdata("idle_threads.c"), "-pthread"))
	if got := job.finish(); got != "arenas 1\n" {
		t.Errorf("got %q", got)
	}
	job.table()
}

func TestOnlyAChildThatSharesTheLockWritesToItsParentsTable(t *testing.T) {
	t.Parallel()
	job := start(t, harness.Python(t), harness.Testdata("raw_clone.py"))
	pids := strings.Fields(job.finish())
	var seen []string
	for _, event := range job.table().NewEvents() {
		if event.Kind == probeipc.Spawned || event.Kind == probeipc.Forked {
			seen = append(seen, strconv.FormatUint(event.ID, 10))
		}
	}
	if !slices.Equal(seen, pids[1:]) {
		t.Errorf("children %v were noted; the clone was %s and the subprocess %s", seen, pids[0], pids[1])
	}
}

func exists(folder, name string) bool {
	_, err := os.Stat(filepath.Join(folder, name))
	return err == nil
}
