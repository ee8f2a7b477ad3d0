package probe_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"whymem/test/harness"
)

func TestPrivateLayoutsMatchEachVersionsHeaders(t *testing.T) {
	eachPython(t, withStacks, func(t *testing.T, python string) {
		output, err := exec.Command(python, "-c", "import sysconfig; print(sysconfig.get_path('include'))").Output()
		harness.Must(t, err)
		headers := strings.TrimSpace(string(output))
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
