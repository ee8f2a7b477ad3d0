package pytest_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"whymem/test/harness"
)

func leakAt(t *testing.T, comment string) string {
	t.Helper()
	return fmt.Sprintf("test_leaks.py:%d", harness.LineOf(t, harness.Testdata("test_leaks.py"), comment))
}

func TestLeaksFailWithTheDiagnosis(t *testing.T) {
	t.Parallel()
	r := newSuite(t).pytest("-n", "3", "test_leaks.py")
	r.want("test_fast", "failure", "per call", "python-retained", leakAt(t, "the service's leak"), "Service.history")
	r.want("test_slight", "failure", "in 1,000 calls", leakAt(t, "the service's leak"), "raise calls")
	r.want("test_over_budget", "failure", "over max_per_call='100K'")
	r.want("test_in_a_worker", "failure", "python-retained", leakAt(t, "the worker's leak"), "KEPT")
	r.want("test_threads", "failure", "thread-leak")
	r.want("test_processes", "failure", "process-leak")
	r.want("test_calls_that_are_held_up", "failure", "per call")

	// Left to run, this function would take gigabytes in a second.
	said := regexp.MustCompile(`by ([\d.,]+) (KiB|MiB) per call: \+(\d+) MiB`).FindStringSubmatch(r.outcomes["test_fast"].text)
	if said == nil {
		t.Fatalf("no growth per call, or too much in all: %s", r.outcomes["test_fast"].text)
	}
	perCall, _ := strconv.ParseFloat(strings.ReplaceAll(said[1], ",", ""), 64)
	if said[2] == "KiB" {
		perCall /= 1024
	}
	if perCall < 0.7 || perCall > 1.3 {
		t.Errorf("each call keeps 1 MiB, and it says %q", said[0])
	}
	recording := regexp.MustCompile(`whymem report --full (\S+)`).FindStringSubmatch(r.Stdout)
	if recording == nil || harness.Whymem(t, "", "report", "--full", recording[1]).Code != 0 {
		t.Errorf("no recording to look at: %q", recording)
	}
}

func TestHealthyFunctionsPass(t *testing.T) {
	t.Parallel()
	r := newSuite(t).pytest("-rP", "test_healthy.py")
	for _, test := range []string{"test_growth_in_fixtures", "test_cache_that_fills", "test_noise_that_pytest_would_keep", "test_within_budget"} {
		r.want(test, "passed")
	}
	if !strings.Contains(r.Stdout, "whymem: no lasting growth in ") {
		t.Errorf("a pass does not say what it rests on:\n%s", r.Stdout)
	}
}

func TestOutcomesAreThoseOfPlainPytest(t *testing.T) {
	t.Parallel()
	s := newSuite(t)
	journal := filepath.Join(s.folder, "journal")
	r := s.pytest("--journal="+journal, "--basetemp="+filepath.Join(t.TempDir(), "base"), "-W", "error", "--", "test_outcomes.py")
	for _, test := range []string{"test_before", "test_runs_once[a::b]", "test_runs_once[c d]", "test_method", "test_after"} {
		r.want(test, "passed")
	}
	r.want("test_raises", "failure", "KeyError: 'no such price'", "in <lambda>")
	r.want("test_skips", "skipped", "not today")
	r.want("test_expected", "skipped", "known")
	r.want("test_dies", "failure", "cannot judge", "status 0")
	r.want("test_async", "failure", "asyncio.run")
	r.want("test_few_calls", "failure", "10 or more")
	r.want("test_asks_late", "failure", "among the arguments")
	if !strings.Contains(r.Stdout, "said before the error") || !strings.Contains(r.Stdout, "1 xfailed") {
		t.Errorf("the test's output or its xfail is lost:\n%s", r.Stdout)
	}
	if ran, _ := os.ReadFile(journal); string(ran) != "setup\na::b\nteardown\nsetup\nc d\nteardown\n" {
		t.Errorf("each body and fixture should run once, and these ran:\n%s", ran)
	}
}

func TestUnderWhymemRun(t *testing.T) {
	t.Parallel()
	r := newSuite(t).pytestUnder([]string{harness.Binary, "run", "--"}, "-s", "test_leaks.py::test_fast", "test_healthy.py::test_within_budget")
	r.want("test_fast", "failure", leakAt(t, "the service's leak"), "Service.history")
	r.want("test_within_budget", "passed")
}

func TestWithoutTheBinary(t *testing.T) {
	t.Parallel()
	s := newSuite(t)
	s.environment = append(s.environment, "PATH="+t.TempDir())
	s.pytest("test_healthy.py::test_cache_that_fills").want("test_cache_that_fills", "failure", "cannot judge", "PATH")

	harness.Write(t, s.folder, "test_plain.py", `import sys

def test_plain():
    assert sorted(name for name in sys.modules if name.startswith("whymem")) == ["whymem", "whymem.pytest_plugin"]
`)
	s.pytest("test_plain.py").want("test_plain", "passed")
}

func TestCaseLightning(t *testing.T) {
	python := harness.CasesPython(t)
	s := newSuite(t)
	// The cases' Python borrows pytest, which is pure Python.
	borrowed, _ := filepath.Glob(filepath.Join(filepath.Dir(s.python), "..", "lib", "python3.*", "site-packages"))
	s.python = python
	s.environment[0] += ":" + filepath.Join(harness.Root(), "testdata", "cases") + ":" + borrowed[0]
	s.environment = append(s.environment, "PYTHONDONTWRITEBYTECODE=1")
	// One at a time, as together they could outlast the harness's patience.
	s.pytest("test_lightning.py::test_trainer_per_request").want("test_trainer_per_request", "failure", "per call", "gc-cycles", "dead Trainer", "test_lightning.py:")
	s.pytest("test_lightning.py::test_one_trainer").want("test_one_trainer", "passed")
}
