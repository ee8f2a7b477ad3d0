//go:build thorough

package system_test

import (
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"whymem/test/harness"
	"whymem/test/system/rig"
)

func TestGlibcWithALibpthreadOfItsOwn(t *testing.T) {
	t.Parallel()
	root := rig.OldLibc(t)
	machine := map[string]string{"amd64": "x86_64", "arm64": "aarch64"}[runtime.GOARCH]
	libraries := filepath.Join(root, "lib", machine+"-linux-gnu")
	loader := filepath.Join(libraries, "ld-2.31.so")
	compile := func(name string, flags ...string) string {
		program := filepath.Join(t.TempDir(), "job")
		arguments := []string{"cc", "-target", machine + "-linux-gnu.2.17", "-g", "-fno-sanitize=undefined", "-o", program, harness.Testdata(name)}
		if output, err := exec.Command(zig(t), append(arguments, flags...)...).CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
		return program
	}

	t.Run("threads that fork and allocate", func(t *testing.T) {
		wantPart(t, `exec "$@"`, churnsLine, loader, "--library-path", libraries, compile("churn.c"))
	})
	t.Run("Python", func(t *testing.T) {
		folder := t.TempDir()
		wantFinished(t, harness.Whymem(t, folder, "run", "--remedy", "gc,trim", "--", "env", "PYTHONHOME="+root+"/usr",
			loader, "--library-path", libraries, root+"/usr/bin/python3", harness.Testdata("leak.py")))
		wantPythonLeak(t, harness.Report(t, folder))
	})
	t.Run("a program that has no libpthread, and then loads it", func(t *testing.T) {
		result := wantSame(t, `"$@" | grep -v ready`, loader, "--library-path", libraries, compile("late_threads.c"), compile("hold.c", "-shared", "-fPIC"))
		harness.WantText(t, result.Stdout, "libpthread is absent", "finished")
	})
}
