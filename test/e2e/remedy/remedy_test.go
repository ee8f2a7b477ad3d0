package remedy_test

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"whymem/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// under runs a job that must succeed and keep stderr empty, and returns its stdout.
func under(t *testing.T, remedies string, job ...string) string {
	t.Helper()
	_, result := harness.Record(t, append([]string{"--quiet", "--remedy=" + remedies, "--"}, job...)...)
	if result.Stderr != "" {
		t.Errorf("%q wrote to stderr: %s", job, result.Stderr)
	}
	return result.Stdout
}

func eachPython(t *testing.T, test func(t *testing.T, python string)) {
	for _, python := range harness.Pythons(t) {
		t.Run(filepath.Base(python), func(t *testing.T) {
			t.Parallel()
			test(t, python)
		})
	}
}

func TestGCCollectsOldCyclesOnAnyThread(t *testing.T) {
	eachPython(t, func(t *testing.T, python string) {
		for _, where := range []string{"main", "thread"} {
			output := under(t, "gc", python, harness.Testdata("cycles.py"), where)
			if peak, err := strconv.Atoi(strings.TrimSpace(output)); err != nil || peak > 250 {
				t.Errorf("%s: the peak is %q MiB, with 400 MB of garbage", where, output)
			}
		}
	})
}

func TestCollectionsComeOnlyWhereCPythonsOwnCould(t *testing.T) {
	eachPython(t, func(t *testing.T, python string) {
		if finalized := under(t, "gc", python, harness.Testdata("disabled.py")); finalized != "0\n" {
			t.Errorf("with the collector disabled, %s finalizers ran", strings.TrimSpace(finalized))
		}
		// On the other versions CPython's own collections hang this job, given a lower threshold.
		if minor := harness.MinorVersion(t, python); minor >= 9 && minor <= 11 {
			for _, flag := range []string{"--remedy=gc", "--limit=400M"} {
				_, result := harness.Record(t, "--quiet", flag, "--", python, harness.Testdata("lease_pool.py"))
				harness.WantText(t, result.Stdout, "finished")
			}
		}
	})
}

func TestTrimAndFreezeFollowAForkWithoutAWarning(t *testing.T) {
	eachPython(t, func(t *testing.T, python string) {
		output := under(t, "trim,freeze-before-fork", python, harness.Testdata("holes.py"))
		if !strings.Contains(output, "child True") || !strings.Contains(output, "parent False") {
			t.Errorf("only the child should be frozen: %q", output)
		}
	})
}

func TestAnotherAllocatorServesTheJobBesideTheProbesRemedies(t *testing.T) {
	for _, allocator := range []string{"jemalloc", "tcmalloc"} {
		t.Run(allocator, func(t *testing.T) {
			if result := harness.Whymem(t, t.TempDir(), "run", "-q", "--remedy", allocator, "--", "true"); strings.Contains(result.Stderr, "not installed") {
				t.Skip(result.Stderr)
			}
			output := under(t, allocator+",gc,shed-mapped=8M", harness.Python(t), harness.Testdata("allocator.py"), dataFile(t, 32*harness.MiB))
			if want := "child " + allocator + "\nparent " + allocator + "\n"; output != want {
				t.Errorf("got %q, want %q", output, want)
			}
		})
	}
}

func TestRemediesOutliveWhymem(t *testing.T) {
	job := harness.Start(t, harness.Command(t.TempDir(), "run", "--remedy", "gc", "--", "sh", "-c",
		`echo ready; while kill -0 $PPID 2>/dev/null; do sleep 0.05; done; echo peak $("$0" "$1")`,
		harness.Python(t), harness.Testdata("cycles.py")))
	job.Await("ready")
	_ = job.Process.Kill()
	job.Wait()
	if peak, err := strconv.Atoi(job.Await("peak")); err != nil || peak > 250 {
		t.Errorf("the peak is %d MiB (%v), with 400 MB of garbage", peak, err)
	}
}

func TestTheThreadStaysOutOfTheWay(t *testing.T) {
	program := harness.Compile(t, harness.Testdata("threads.c"), "-pthread")
	bare, err := exec.Command(program).Output()
	if err != nil {
		t.Fatal(err)
	}
	if got := under(t, "", program); got != string(bare) {
		t.Errorf("without a remedy: got %q, want %q", got, bare)
	}
	if got, want := under(t, "trim", program), strings.ReplaceAll(string(bare), "threads 1", "threads 2"); got != want {
		t.Errorf("with trim: got %q, want %q", got, want)
	}
}

// dataFile is a file of zeros that anyone can read, in a folder that anyone can enter.
func dataFile(t *testing.T, size int64) string {
	t.Helper()
	folder := harness.DiskDir(t)
	path := harness.Write(t, folder, "data", "")
	if err := cmp.Or(os.Truncate(path, size), os.Chmod(folder, 0o777), os.Chmod(path, 0o644)); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestShedMappedHoldsForAnUnprivilegedReaderAndItsForks(t *testing.T) {
	const bound, nobody = 40 * harness.MiB, 65534
	data := dataFile(t, 10*bound)
	folder := filepath.Dir(data)
	reader := filepath.Join(folder, "reader")
	harness.Compile(t, harness.Testdata("reader.c"), "-o", reader)
	if err := os.Chmod(data, 0o444); err != nil {
		t.Fatal(err)
	}
	// On a busy machine the reclaim thread can be kept from its core, so one run in a few has to do.
	least := math.MaxInt
	for try := 0; try < 5 && least > bound*5/4; try++ {
		command := harness.Command(folder, "run", "-q", "--remedy", "shed-mapped=40M", "--", reader, data, "2", "16")
		if os.Geteuid() == 0 {
			command.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
		}
		process, err := harness.TryStart(t, command)
		if err != nil {
			t.Skipf("cannot change to another user: %v", err)
		}
		var first, second int
		result := process.Wait()
		if _, err := fmt.Sscanf(result.Stdout, "0 %d\n0 %d\n", &first, &second); err != nil {
			t.Fatalf("%v: %+v", err, result)
		}
		least = min(least, max(first, second))
	}
	if least > bound*5/4 {
		t.Errorf("a reader peaked at %d MiB", least/harness.MiB)
	}
}

func TestShedMappedKeepsUpWithThousandsOfShards(t *testing.T) {
	program := harness.Compile(t, harness.Testdata("shards.c"))
	var listing, shedding int
	output := under(t, "shed-mapped=32M", program, dataFile(t, harness.MiB))
	if _, err := fmt.Sscan(output, &listing, &shedding); err != nil {
		t.Fatalf("%v: %q", err, output)
	}
	// Both are the time on a core, so a busy machine changes neither.
	if shedding > 6*listing {
		t.Errorf("shedding took %d µs, and listing the mappings %d µs", shedding, listing)
	}
}

func TestShedMappedLosesNothingWhenAddressesAreReused(t *testing.T) {
	program := harness.Compile(t, harness.Testdata("reuse.c"), "-pthread")
	if got := under(t, "shed-mapped=8M", program, dataFile(t, 64*harness.MiB)); got != "intact\n" {
		t.Errorf("got %q", got)
	}
}

func TestShedMappedLeavesOtherMappingsResident(t *testing.T) {
	const script = `import mmap, os, sys, tempfile, time
def resident():
    return int(open("/proc/self/statm").read().split()[1]) * mmap.PAGESIZE >> 20
size, data, in_memory = 64 << 20, open(sys.argv[1], "rb"), tempfile.TemporaryFile(dir="/dev/shm")
in_memory.truncate(size // 2)
start = resident()
kept = [mmap.mmap(data.fileno(), 0, access=mmap.ACCESS_COPY), mmap.mmap(-1, size), mmap.mmap(in_memory.fileno(), 0)]
shared = mmap.mmap(data.fileno(), 0, access=mmap.ACCESS_READ)
for mapping in [*kept, shared]:
    mapping[::mmap.PAGESIZE]
while resident() - start > 190:
    time.sleep(0.01)
print(resident() - start)`
	output := under(t, "shed-mapped=8M", harness.Python(t), "-c", script, dataFile(t, 64*harness.MiB))
	if kept, err := strconv.Atoi(strings.TrimSpace(output)); err != nil || kept < 158 {
		t.Errorf("%q MiB of 160 stayed", output)
	}
}
