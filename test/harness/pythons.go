package harness

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

// Pythons returns the interpreters that `make test` names, or else the usual one.
func Pythons(t testing.TB) []string {
	t.Helper()
	if named := filepath.SplitList(os.Getenv("WHYMEM_TEST_PYTHONS")); len(named) > 0 {
		return named
	}
	return []string{Python(t)}
}

// MinorVersion is 12 for Python 3.12.
func MinorVersion(t testing.TB, python string) int {
	t.Helper()
	output, err := exec.Command(python, "-S", "-c", "import sys; print(sys.version_info[1])").Output()
	if err != nil {
		t.Fatalf("run %s: %v", python, err)
	}
	minor, _ := strconv.Atoi(strings.TrimSpace(string(output)))
	return minor
}

// PythonHeaders is the folder in which a Python's Python.h belongs.
func PythonHeaders(t testing.TB, python string) string {
	t.Helper()
	folder, err := exec.Command(python, "-c", "import sysconfig; print(sysconfig.get_path('include'))").Output()
	Must(t, err)
	return strings.TrimSpace(string(folder))
}
