package system_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"whymem/test/harness"
)

// wantPart has a script run a job under whymem, until the recording gives its 40 MiB to a part of that name. The job
// prints "ready", and waits for the end of its input.
func wantPart(t *testing.T, script, name string, job ...string) {
	t.Helper()
	recording := filepath.Join(t.TempDir(), "job.wm")
	command := shell(t, script, underWhymem(recording, job...)...)
	stdin := holdOpen(t, command)
	process := harness.Start(t, command)
	process.Await("ready")
	awaitPart(t, recording, name, held)
	harness.Must(t, stdin.Close())
	result := process.Wait()
	if wantFinished(t, result); result.Stderr != "" {
		t.Errorf("stderr: %s", result.Stderr)
	}
}

func TestJobKeepsItsAllocator(t *testing.T) {
	t.Parallel()
	hold, whose := compile(t, "hold.c"), compile(t, "whose_malloc.c")
	for library, counter := range map[string]string{"libjemalloc.so.2": "jemalloc", "libtcmalloc_minimal.so.4": "tcmalloc"} {
		t.Run(counter, func(t *testing.T) {
			t.Parallel()
			script := "LD_PRELOAD=" + library + ` exec "$@"`
			if output, _ := shell(t, script, "true").CombinedOutput(); len(output) > 0 {
				t.Skipf("this needs %s: %s", library, output)
			}
			result := wantSame(t, script, whose)
			harness.WantText(t, result.Stdout, "7 of 7 blocks are "+counter+"'s")
			wantPart(t, script, holdsLine, hold)
		})
	}
}

// build compiles a job with a compiler that this machine may lack.
func build(t *testing.T, name string, compiler ...string) string {
	t.Helper()
	program := filepath.Join(t.TempDir(), strings.TrimSuffix(name, ".c"))
	arguments := append([]string{"-g", "-pthread", "-o", program, harness.Testdata(name)}, compiler[1:]...)
	if output, err := exec.Command(compiler[0], arguments...).CombinedOutput(); err != nil {
		t.Skipf("%q cannot build here: %v\n%s", compiler, err, output)
	}
	return program
}

func TestChildrenOfOtherKindsAreAccounted(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		compiler []string
		part     string
	}{
		"static": {[]string{"cc", "-static"}, "unexplained, in hold"},
		"musl":   {[]string{"musl-gcc"}, holdsLine},
		"asan":   {[]string{"cc", "-fsanitize=address"}, holdsLine},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			wantPart(t, `ASAN_OPTIONS=detect_leaks=0 exec "$@"`, c.part, "sh", "-c", `"$0"; exit $?`, build(t, "hold.c", c.compiler...))
		})
	}
}

func TestAddressSanitizerStillFindsALeak(t *testing.T) {
	t.Parallel()
	recording := filepath.Join(t.TempDir(), "job.wm")
	job := build(t, "hold.c", "cc", "-fsanitize=address")
	summary := func(words ...string) string {
		_, rest, _ := strings.Cut(harness.Start(t, shell(t, `exec "$@"`, words...)).Wait().Stderr, "SUMMARY: ")
		return rest
	}
	bare := summary(job)
	if bare == "" {
		t.Skip("LeakSanitizer does not work here even without whymem")
	}
	if got := summary(underWhymem(recording, job)...); got != bare {
		t.Errorf("got %q, and bare %q", got, bare)
	}
}

func TestOtherRuntimes(t *testing.T) {
	t.Parallel()
	goJob := func(cgo string) func(*testing.T) []string {
		return func(t *testing.T) []string {
			program := filepath.Join(t.TempDir(), "hold")
			command := exec.Command("go", "build", "-o", program, "./testdata/holdgo")
			command.Env = append(os.Environ(), "CGO_ENABLED="+cgo)
			if output, err := command.CombinedOutput(); err != nil {
				t.Fatalf("%v\n%s", err, output)
			}
			return []string{program}
		}
	}
	script := func(runtime, name string, flags ...string) func(*testing.T) []string {
		return func(t *testing.T) []string {
			return slices.Concat([]string{needTool(t, runtime)}, flags, []string{harness.Testdata(name)})
		}
	}
	// Java's optimizing compiler has 10 to 22 MiB of its own from malloc at the peak, by the JVM's count.
	const onlyTheQuickCompiler = "-XX:TieredStopAtLevel=1"
	for name, c := range map[string]struct {
		job  func(*testing.T) []string
		part string
	}{
		"go":   {goJob("0"), "unexplained, in hold"},
		"cgo":  {goJob("1"), "cgo"},
		"java": {script("java", "Hold.java", onlyTheQuickCompiler), "malloc in libjvm.so"},
		"node": {script("node", "hold.js"), "in node"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			job := c.job(t)
			result := wantSame(t, `exec "$@"`, job...)
			wantFinished(t, result)
			harness.WantText(t, result.Stdout, "from a child")
			wantPart(t, `exec "$@"`, c.part, job...)
		})
	}
}

func TestThreadsThatForkAndAllocateAtOnce(t *testing.T) {
	t.Parallel()
	wantPart(t, `exec "$@"`, churnsLine, compile(t, "churn.c"))
}
