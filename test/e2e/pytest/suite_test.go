package pytest_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"whymem/internal/analysis/report"
	"whymem/internal/units"
	"whymem/test/harness"
)

// newShop is the suite in testdata/suite, which knows nothing of whymem.
func newShop(t *testing.T) *suite {
	t.Helper()
	s := newSuite(t)
	s.folder = filepath.Join(s.folder, "suite")
	s.environment = append(s.environment, "XDG_CACHE_HOME="+t.TempDir())
	return s
}

// interpret runs Python with a bound on memory, whether or not pytest lives to write its files.
func (s *suite) interpret(arguments ...string) harness.Result {
	s.t.Helper()
	command := exec.Command("/bin/sh", append([]string{"-c", `ulimit -v 8000000; exec "$@"`, "sh", s.python}, arguments...)...)
	command.Dir, command.Env = s.folder, append(os.Environ(), s.environment...)
	return harness.Start(s.t, command).Wait()
}

// recorded runs pytest --whymem, and returns what it printed and the report of the recording that it names.
func (s *suite) recorded(arguments ...string) (result harness.Result, r report.Suite) {
	s.t.Helper()
	result = s.interpret(append([]string{"-m", "pytest", "-q", "--whymem"}, arguments...)...)
	named := regexp.MustCompile(`whymem tests --full (\S+)`).FindStringSubmatch(result.Stdout + result.Stderr)
	if named == nil {
		s.t.Fatalf("no recording is named: %+v", result)
	}
	if shown := harness.Whymem(s.t, "", "tests", "--json", named[1]); json.Unmarshal([]byte(shown.Stdout), &r) != nil {
		s.t.Fatalf("no JSON: %+v", shown)
	}
	return result, r
}

func lineIn(t *testing.T, file, comment string) string {
	t.Helper()
	return fmt.Sprintf("%s:%d", file, harness.LineOf(t, harness.Testdata("suite/"+file), comment))
}

type leak struct {
	test, site, holder string
	mib                int64
	isFreed, isGuess   bool
}

// wantLeaks allows for sampling, and for the last case before a teardown in each process.
func wantLeaks(t *testing.T, r report.Suite, output string, leaks ...leak) {
	t.Helper()
	if len(r.Findings) != len(leaks) {
		t.Errorf("got %d findings, want %d:\n%s", len(r.Findings), len(leaks), output)
	}
	for _, want := range leaks {
		at := slices.IndexFunc(r.Findings, func(f report.SuiteFinding) bool { return strings.HasSuffix(f.Tests[0].Name, "::"+want.test) })
		if at < 0 {
			t.Errorf("%s is no finding:\n%s", want.test, output)
			continue
		}
		got := r.Findings[at]
		if ratio := float64(got.Bytes) / float64(want.mib*units.MiB); ratio < 0.7 || ratio > 1.3 || got.Sites[0].String() != want.site ||
			!strings.Contains(got.Holders[0], want.holder) || got.IsFreed != want.isFreed || got.IsGuess != want.isGuess {
			t.Errorf("want %+v:\n%s", want, output)
		}
		harness.WantText(t, output, want.test, want.site, want.holder)
	}
}

func TestOptionNamesTheTestsThatLeak(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	for _, workers := range []int{0, 2} {
		result, r := s.recorded("-n", fmt.Sprint(workers), "test_leaky.py")
		if result.Code != 0 || result.Stderr != "" || r.Tests != 429 || r.Processes != max(workers, 1) {
			t.Errorf("with %d workers, %d tests in %d processes: %+v", workers, r.Tests, r.Processes, result)
		}
		wantLeaks(t, r, result.Stdout,
			leak{test: "test_render", site: lineIn(t, "shop.py", "the unbounded cache"), holder: "shop.PAGES", mib: 44},
			leak{test: "test_audit", site: lineIn(t, "shop.py", "the slow leak"), holder: "shop.AUDIT", mib: 19},
			leak{test: "test_export", site: lineIn(t, "test_leaky.py", "kept with the instance"), holder: "self -> TestExport.rows", mib: 15},
			leak{test: "test_decode", site: lineIn(t, "shop.py", "the native leak"), holder: "", mib: 12},
			leak{test: "test_handle", site: lineIn(t, "shop.py", "the service's history"), holder: "service (a module fixture) -> Service.history", mib: 36, isFreed: true},
		)
		harness.WantText(t, result.Stdout, "+40 MiB  test_leaky.py::test_render (10 cases)", "+4 MiB  test_leaky.py::test_render_home",
			"test_audit (400 cases)", "native-retained", "MiB  test_leaky.py::test_sort[120], at "+lineIn(t, "test_leaky.py", "the peak"))
		if len(r.Peaks) == 0 || r.Peaks[0].Case != "[120]" || r.Peaks[0].Bytes < 110*units.MiB || r.Peaks[0].Bytes > 130*units.MiB {
			t.Errorf("the highest peak is 120 MiB:\n%s", result.Stdout)
		}
	}
}

func TestOptionDoesNotCryWolf(t *testing.T) {
	t.Parallel()
	result, r := newShop(t).recorded("test_innocent.py")
	wantLeaks(t, r, result.Stdout)
	harness.WantText(t, result.Stdout, "no leak of 8 MiB or more in 33 tests", "the session fixture dataset, at "+lineIn(t, "test_innocent.py", "the session's data"))
	for kind, mib := range map[report.NotCountedKind]int64{report.Garbage: 32, report.LazyImports: 24, report.KeptByPytest: 16, report.InBoundedCaches: 12} {
		if !slices.ContainsFunc(r.NotCounted, func(n report.NotCounted) bool { return n.Kind == kind && n.Bytes >= (mib-1)*units.MiB }) {
			t.Errorf("%d MiB are not named as %s:\n%s", mib, kind, result.Stdout)
		}
	}
	if strings.Contains(result.Stdout, "test_untouched") {
		t.Errorf("a reservation is no peak:\n%s", result.Stdout)
	}
}

func TestOptionCountsObjectsThatWereNotSampled(t *testing.T) {
	t.Parallel()
	result, r := newShop(t).recorded("test_small.py")
	wantLeaks(t, r, result.Stdout, leak{test: "test_fill_it", site: lineIn(t, "test_small.py", "the small objects"), holder: "test_small.KEPT", mib: 69, isGuess: true})
}

func TestOptionReportsOnAPytestThatWasKilled(t *testing.T) {
	t.Parallel()
	result, r := newShop(t).recorded("test_dies.py")
	wantLeaks(t, r, result.Stderr, leak{test: "test_render", site: lineIn(t, "shop.py", "the unbounded cache"), holder: "shop.PAGES", mib: 48, isGuess: true})
	if result.Code != 128+9 || !slices.Equal(r.Unfinished, []string{"test_dies.py::test_killed"}) {
		t.Errorf("it died of SIGKILL in test_killed, and not in %q: %+v", r.Unfinished, result)
	}
}

func TestOptionChangesNothingElse(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	arguments := []string{"-b", "-m", "pytest", "-v", "-rA", "--tb=short", "-W", "error", "-p", "no:cacheprovider", "test_habits.py"}
	ours := regexp.MustCompile(`(?s)=+ whymem =+\n[^=]*|=+ ([^=\n]*) in [\d.]+s =+`)
	plain, with := s.interpret(arguments...), s.interpret(append(arguments, "--whymem")...)
	harness.WantText(t, plain.Stdout, "1 failed, 8 passed, 1 skipped, 2 errors", "said on stderr")
	harness.WantText(t, with.Stdout, "no leak of 8 MiB or more in 11 tests")
	if ours.ReplaceAllString(with.Stdout, "$1") != ours.ReplaceAllString(plain.Stdout, "$1") || with.Stderr != plain.Stderr || with.Code != plain.Code {
		t.Errorf("without the option: %+v\nwith it: %+v", plain, with)
	}
}

func TestOptionRunsTheTestsWhateverElseFails(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	const one = "test_leaky.py::test_decode"
	want := func(result harness.Result, texts ...string) {
		t.Helper()
		if result.Code != 0 || strings.Count(result.Stdout, "1 passed") != 1 {
			t.Errorf("the test should pass, once: %+v", result)
		}
		harness.WantText(t, result.Stdout+result.Stderr, texts...)
	}
	want(s.interpret("-m", "pytest", "--whymem", "--whymem-output=shop.py", one), "unrecorded", "never overwrites")

	harness.Write(t, s.folder, "run.py", "import sys, pytest\nsys.exit(pytest.main(sys.argv[1:]))\n")
	want(s.interpret("run.py", "--whymem", one), "unrecorded", "whymem tests -- python PROGRAM")
	want(s.interpret("-m", "whymem", "tests", "--", s.python, "run.py", one), "native-retained")

	s.environment = append(s.environment, "PATH="+t.TempDir())
	want(s.interpret("-m", "pytest", "--whymem", one), "unrecorded", "PATH")
}
