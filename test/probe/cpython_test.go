package probe_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"whymem/test/harness"
)

func TestPrivateLayoutsMatchEachVersionsHeaders(t *testing.T) {
	eachPython(t, withStacks, func(t *testing.T, python string) {
		headers := harness.PythonHeaders(t, python)
		if _, err := os.Stat(filepath.Join(headers, "internal")); err != nil {
			t.Skipf("this Python came without its headers: %v", err)
		}
		program := harness.Compile(t, harness.Testdata("cpython.c"), "-DNDEBUG", "-fno-strict-aliasing",
			"-I"+headers, "-I"+filepath.Join(headers, "internal"), "-iquote", filepath.Join(harness.Root(), "probe", "src", "python"))
		if output, err := exec.Command(program).Output(); err != nil || string(output) != "checked\n" {
			t.Errorf("%v\n%s", err, output)
		}
	})
}
