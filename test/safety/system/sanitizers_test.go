//go:build thorough

package system_test

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"whymem/test/harness"
)

// zig is the pinned compiler of the probe.
func zig(t *testing.T) string {
	t.Helper()
	command := exec.Command("sh", "-c", `"$(scripts/cache.py tools)/bin/python" -c 'import ziglang; print(ziglang.__path__[0])'`)
	command.Dir, command.Stderr = harness.Root(), os.Stderr
	folder, err := command.Output()
	harness.Must(t, err)
	return filepath.Join(strings.TrimSpace(string(folder)), "zig")
}

// buildProbe compiles the probe's sources with more flags.
func buildProbe(t *testing.T, flags ...string) string {
	t.Helper()
	folder := t.TempDir()
	command := exec.Command(filepath.Join(harness.Root(), "probe", "build.sh"), append([]string{folder}, flags...)...)
	command.Env = append(os.Environ(), "ZIG="+zig(t))
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	path := filepath.Join(folder, "whymem-probe-sanitized.so")
	harness.Must(t, os.Rename(filepath.Join(folder, "probe-"+runtime.GOARCH+".so"), path))
	return path
}

// A trap needs no runtime, so this probe stands where the real one does.
func TestProbeUnderUBSan(t *testing.T) {
	t.Parallel()
	preload := "LD_PRELOAD=" + buildProbe(t, "-fsanitize=undefined", "-fsanitize-trap=undefined", "-U_FORTIFY_SOURCE")
	t.Run("threads that fork and allocate", func(t *testing.T) {
		wantPart(t, `exec "$@"`, churnsLine, "env", preload, compile(t, "churn.c"))
	})
	t.Run("Python, with a census and remedies", func(t *testing.T) {
		folder := t.TempDir()
		wantFinished(t, harness.Whymem(t, folder, "run", "--remedy", "gc,trim", "--", "env", preload, harness.Python(t), harness.Testdata("leak.py")))
		wantPythonLeak(t, harness.Report(t, folder))
	})
}

// These runtimes must come first, and keep malloc for themselves. So the job calls the probe's by name, and the other
// hooks are reached through the runtime's.
func TestProbeUnderASanAndTSan(t *testing.T) {
	t.Parallel()
	for sanitizer, c := range map[string]struct {
		library, check string
		flags          []string
	}{
		"address": {"libasan.so", "__asan_report_load8", nil},
		"thread": {"libtsan.so", "__tsan_read8", []string{
			"-Xclang", "-fsanitize-ignorelist=" + harness.Testdata("unchecked_by_tsan.txt"),
			"-mllvm", "-tsan-instrument-memintrinsics=0", // gcc's runtime lacks their functions
			// These two hooks would run before the runtime knows the new thread, and while it holds its locks.
			"-Dpthread_create=unhooked_pthread_create", "-Dfork=unhooked_fork",
		}},
	} {
		t.Run(sanitizer, func(t *testing.T) {
			t.Parallel()
			job := build(t, "churn.c", "cc", "-fsanitize="+sanitizer)
			library, err := exec.Command("cc", "-print-file-name="+c.library).Output()
			harness.Must(t, err)
			probe := buildProbe(t, append([]string{"-Xclang", "-fsanitize=" + sanitizer}, c.flags...)...)
			if built, err := os.ReadFile(probe); err != nil || !bytes.Contains(built, []byte(c.check)) {
				t.Fatalf("the probe does not call %s (%v)", c.check, err)
			}
			// To name a report's functions, the runtime would come back into the probe.
			wantPart(t, `TSAN_OPTIONS=symbolize=0 exec "$@"`, churnsLine,
				"env", "LD_PRELOAD="+strings.TrimSpace(string(library))+":"+probe, job, probe)
		})
	}
}
