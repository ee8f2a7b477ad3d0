// Package probe_test runs real processes under the probe, and checks what it sees and that it changes nothing.
package probe_test

import (
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"whymem/internal/capture/probeipc"
	"whymem/probe"
	"whymem/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// The oldest minor versions of Python with stacks, and with a census.
const (
	withStacks = 7
	withCensus = 8
)

func eachPython(t *testing.T, oldest int, test func(t *testing.T, python string)) {
	t.Parallel()
	for _, python := range harness.Pythons(t) {
		minor := harness.MinorVersion(t, python)
		t.Run("3."+strconv.Itoa(minor), func(t *testing.T) {
			if minor < oldest {
				t.Skipf("the probe does this from Python 3.%d", oldest)
			}
			t.Parallel()
			test(t, python)
		})
	}
}

// job is a process under the probe, with the test in whymem's place. By convention it prints "ready" and goes on
// until there is a file named "done" in its folder.
type job struct {
	*harness.Process
	t        *testing.T
	listener *probeipc.Listener
	tables   map[int]*probeipc.Table
}

func start(t *testing.T, command ...string) *job {
	t.Helper()
	return startWith(t, nil, command...)
}

func startWith(t *testing.T, variables []string, command ...string) *job {
	t.Helper()
	library, err := probe.Install()
	if err != nil {
		t.Fatal(err)
	}
	listener, err := probeipc.Listen()
	if err != nil {
		t.Fatal(err)
	}
	j := &job{t: t, listener: listener, tables: map[int]*probeipc.Table{}}
	t.Cleanup(func() {
		listener.Close()
		for _, open := range j.tables {
			open.Close()
		}
	})
	process := exec.Command(command[0], command[1:]...)
	process.Dir = t.TempDir()
	environment := slices.Concat(os.Environ(), variables, []string{"PYTHONDONTWRITEBYTECODE=1"})
	process.Env = probe.Environment(environment, library, listener.Name)
	j.Process = harness.Start(t, process)
	return j
}

func (j *job) accept() {
	for _, arrived := range j.listener.Accept() {
		if earlier := j.tables[arrived.PID]; earlier != nil {
			earlier.Close()
		}
		j.tables[arrived.PID] = arrived
	}
}

func (j *job) tableOf(pid int) *probeipc.Table {
	j.t.Helper()
	harness.WaitFor(j.t, "the table of process "+strconv.Itoa(pid), func() bool {
		j.accept()
		return j.tables[pid] != nil && j.tables[pid].Refresh() == nil
	})
	return j.tables[pid]
}

func (j *job) table() *probeipc.Table {
	j.t.Helper()
	return j.tableOf(j.Process.Process.Pid)
}

// finish lets the job end, which it must do with status 0 and an empty stderr, and returns its stdout.
func (j *job) finish() string {
	j.t.Helper()
	harness.Write(j.t, j.Dir, "done", "")
	result := j.Wait()
	if result.Code != 0 || result.Stderr != "" {
		j.t.Fatalf("%q was harmed: %+v", j.Args, result)
	}
	return result.Stdout
}

func wantNear(t *testing.T, what string, got, want, tolerance float64) {
	t.Helper()
	if math.Abs(got-want) > tolerance*want {
		t.Errorf("%s: got %.0f, want %.0f within %.0f%%", what, got, want, 100*tolerance)
	}
}

// compileWith skips the test if a compiler that `make test` does not require is missing, or cannot do this.
func compileWith(t *testing.T, compiler, source string, flags ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "program")
	arguments := append([]string{"-o", path, harness.Testdata(source)}, flags...)
	if output, err := exec.Command(compiler, arguments...).CombinedOutput(); err != nil {
		t.Skipf("needs a working `%s %s`: %v\n%s", compiler, strings.Join(flags, " "), err, output)
	}
	return path
}

func compileLibrary(t *testing.T, source string, flags ...string) string {
	t.Helper()
	return harness.Compile(t, harness.Testdata(source), append([]string{"-shared", "-fPIC", "-ldl"}, flags...)...)
}
