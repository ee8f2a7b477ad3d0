//go:build thorough

package system_test

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"whymem/internal/analysis/report"
	"whymem/test/harness"
	"whymem/test/system/rig"
)

// wantLeak checks that a cause has about so many MiB, and that its first sites are these lines of a file, in order.
func wantLeak(t *testing.T, r *report.Report, cause string, mib int64, file string, lines ...string) report.Finding {
	t.Helper()
	finding := harness.Finding(t, r, cause)
	// Growth is counted from the end of the start-up.
	if finding.Bytes < mib*harness.MiB*2/3 || finding.Bytes > mib*harness.MiB*5/4 {
		t.Errorf("%s has %d MiB, want about %d", cause, finding.Bytes/harness.MiB, mib)
	}
	for i, text := range lines {
		line := harness.LineOf(t, harness.Testdata(file), text)
		if i >= len(finding.Sites) || filepath.Base(finding.Sites[i].File) != file || finding.Sites[i].Line != line {
			t.Errorf("site %d of %+v is not %s:%d", i, finding.Sites, file, line)
		}
	}
	return finding
}

func wantPythonLeak(t *testing.T, r *report.Report) {
	t.Helper()
	finding := wantLeak(t, r, "python-retained", 265, "leak.py", "store.blocks.append", "store.rows.extend")
	if !slices.ContainsFunc(finding.Holders, func(path string) bool { return strings.Contains(path, "Store.blocks") }) {
		t.Errorf("the holders are %q", finding.Holders)
	}
}

func compileForArm64(t *testing.T, name string) string {
	t.Helper()
	program := filepath.Join(t.TempDir(), strings.TrimSuffix(name, ".c"))
	command := exec.Command(zig(t), "cc", "-target", "aarch64-linux-gnu", "-g", "-O0", "-fno-sanitize=undefined", "-o", program, harness.Testdata(name))
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return program
}

func TestArm64WithLargerPages(t *testing.T) {
	t.Parallel()
	guest := rig.BootArm64(t, harness.Testdata("leak.py"), harness.Testdata("readers.py"), filepath.Join(harness.Root(), "test/e2e/inject/testdata/jobs.py"),
		compileForArm64(t, "hold.c"), compileForArm64(t, "churn.c"), compileForArm64(t, "inherited.c"))
	record := func(t *testing.T, input, arguments string) (r *report.Report) {
		t.Helper()
		result := guest.Run(t, "rm -f job.wm; "+input+" | whymem run -q -o job.wm "+arguments)
		if wantFinished(t, result); result.Stderr != "" {
			t.Errorf("stderr: %s", result.Stderr)
		}
		harness.Decode(t, guest.Run(t, "whymem report --json job.wm"), &r)
		return r
	}
	if got := guest.Run(t, `python3 -c 'import mmap, os; print(os.uname().machine, mmap.PAGESIZE)'`).Stdout; got != "aarch64 16384\n" {
		t.Fatalf("the guest is %q", got)
	}
	t.Run("a native leak", func(t *testing.T) {
		wantLeak(t, record(t, `printf '\n\n\n\n\n\n\n\n\n'`, "-- hold"), "native-retained", 360, "hold.c", holdsLine)
	})
	t.Run("a Python leak", func(t *testing.T) { wantPythonLeak(t, record(t, "true", "-- python3 leak.py")) })
	t.Run("pages that forks copy", func(t *testing.T) {
		wantLeak(t, record(t, "true", "-- python3 readers.py"), "fork-cow", 240, "readers.py")
	})
	t.Run("injection", func(t *testing.T) {
		for _, job := range []string{"leak", "joined"} {
			result := guest.Run(t, `rm -f job.wm out in; mkfifo in; python3 jobs.py `+job+` <in >out & exec 3>in
				until grep -q ready out; do sleep 1; done
				whymem attach --inject -o job.wm $! >&2 3>&- & whymem=$!
				until whymem report job.wm 2>&1 | grep -q 'held  kept'; do sleep 5; done
				kill $whymem; exec 3>&-; wait; cat out; whymem report job.wm`)
			harness.WantText(t, result.Stdout, "python-retained", "# leaks", "held  kept -> list")
		}
	})
	t.Run("threads that fork and allocate, under remedies", func(t *testing.T) { record(t, "true", "--remedy trim --limit auto -- churn") })
	t.Run("signals", func(t *testing.T) {
		const setUp = "trap '' TERM PIPE; "
		bare, got := guest.Run(t, setUp+"inherited"), guest.Run(t, setUp+"whymem run -q -- inherited")
		if harness.WantText(t, bare.Stdout, "ignores 15"); got != bare {
			t.Errorf("got %+v, and bare %+v", got, bare)
		}
	})
}
