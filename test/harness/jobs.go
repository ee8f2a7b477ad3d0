package harness

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"
)

// MiB is the unit that tests think in.
const MiB = 1 << 20

var findPython = sync.OnceValues(func() ([]byte, error) {
	return exec.Command("python3", "-c", "import sys; print(sys.executable)").Output()
})

// Python is the interpreter behind python3, without any shim that would add processes to the job.
func Python(t testing.TB) string {
	t.Helper()
	path, err := findPython()
	if err != nil {
		t.Fatalf("the tests need python3: %v", err)
	}
	return strings.TrimSpace(string(path))
}

// Write puts a file in folder and returns its path.
func Write(t testing.TB, folder, name, text string) string {
	t.Helper()
	path := filepath.Join(folder, name)
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

// Testdata is the absolute path of a file in the testdata folder of the package under test.
func Testdata(name string) string {
	path, _ := filepath.Abs(filepath.Join("testdata", name))
	return path
}

// Compile builds a C file with cc, and returns the path of the result.
func Compile(t testing.TB, source string, flags ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), strings.TrimSuffix(filepath.Base(source), filepath.Ext(source)))
	if output, err := exec.Command("cc", append([]string{"-o", path, source}, flags...)...).CombinedOutput(); err != nil {
		t.Fatalf("compile %s: %v\n%s", source, err, output)
	}
	return path
}

// LineOf is the number of the one line of a file that holds text.
func LineOf(t testing.TB, path, text string) int {
	t.Helper()
	source, err := os.ReadFile(path)
	if count := strings.Count(string(source), text); err != nil || count != 1 {
		t.Fatalf("%s holds %q %d times, want once (%v)", path, text, count, err)
	}
	before, _, _ := strings.Cut(string(source), text)
	return strings.Count(before, "\n") + 1
}

// DiskDir is a temporary folder that is not in memory, for files whose pages the kernel can drop.
func DiskDir(t testing.TB) string {
	t.Helper()
	for _, parent := range []string{os.TempDir(), "/var/tmp"} {
		var system unix.Statfs_t
		if unix.Statfs(parent, &system) != nil || system.Type == unix.TMPFS_MAGIC {
			continue
		}
		if folder, err := os.MkdirTemp(parent, "whymem-test-"); err == nil {
			t.Cleanup(func() { _ = os.RemoveAll(folder) })
			return folder
		}
	}
	t.Skip("neither the temporary folder nor /var/tmp is on a disk")
	return ""
}

// CasesPython is the interpreter that has torch and the other libraries of testdata/cases.
func CasesPython(t testing.TB) string {
	t.Helper()
	python := os.Getenv("WHYMEM_CASES_PYTHON")
	if python == "" {
		t.Skip("this needs torch; `make test-cases` installs it, and sets WHYMEM_CASES_PYTHON")
	}
	return python
}
