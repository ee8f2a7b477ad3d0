// Package peak_test checks the explanation of a peak, on jobs whose variables have known sizes.
package peak_test

import (
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"whymem/internal/analysis/report"
	"whymem/internal/units"
	"whymem/internal/view/wording"
	"whymem/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

func record(t *testing.T, arguments ...string) *report.Report {
	t.Helper()
	recording, result := harness.Record(t, arguments...)
	t.Log(result.Stderr)
	return harness.Report(t, recording)
}

func job(t *testing.T, name string) *report.Report {
	t.Helper()
	return record(t, "--", harness.Python(t), "-B", harness.Testdata("jobs.py"), name)
}

func advice(r *report.Report) string { return strings.Join(wording.Savings(r.Peak), "\n") }

func isAbout(got, want int64) bool { return math.Abs(float64(got-want)) <= 0.25*float64(want) }

func TestVariablesOnEachPython(t *testing.T) {
	script := harness.Testdata("stages.py")
	for _, python := range harness.Pythons(t) {
		t.Run(python, func(t *testing.T) {
			if harness.MinorVersion(t, python) < 8 {
				t.Skip("3.7 has no census")
			}
			t.Parallel()
			peak := record(t, "--", python, "-B", script).Peak
			at := slices.IndexFunc(peak.Variables, func(v report.Variable) bool { return v.Name == "raw" })
			if at < 0 || !peak.Variables[at].IsUnused || !isAbout(peak.Variables[at].Bytes, 160*units.MiB) {
				t.Errorf("got %+v, want 160 MiB in raw, unused", peak.Variables)
			}
			if slices.ContainsFunc(peak.Variables, func(v report.Variable) bool { return v.IsUnused && v.Name != "raw" }) {
				t.Errorf("a variable that is read again is called unused: %+v", peak.Variables)
			}
			if len(peak.Shared) != 1 || len(peak.Shared[0].Names) != 2 || !isAbout(peak.Shared[0].Bytes, 60*units.MiB) {
				t.Errorf("got %+v, want 60 MiB that common and table share", peak.Shared)
			}
			isAt := func(comment string) func(report.Stage) bool {
				return func(stage report.Stage) bool { return stage.Line == harness.LineOf(t, script, comment) }
			}
			if !slices.ContainsFunc(peak.Stages, isAt("# loads")) || !slices.ContainsFunc(peak.Stages, isAt("# peak")) {
				t.Errorf("the stages are %+v", peak.Stages)
			}
		})
	}
}

func TestABriefPeakBesideACensus(t *testing.T) {
	t.Parallel()
	if peak := job(t, "brief").PeakBytes; peak < 290*units.MiB || peak > 340*units.MiB {
		t.Errorf("the peak is %s, want 300 MiB and an interpreter", units.Bytes(peak))
	}
}

// bare runs a script without whymem.
func bare(t *testing.T, source string) (result string, peak int64) {
	t.Helper()
	output, err := exec.Command(harness.Python(t), harness.Write(t, t.TempDir(), "job.py", source)).Output()
	harness.Must(t, err)
	_, err = fmt.Sscan(string(output), &result, &peak)
	harness.Must(t, err)
	return result, peak * units.KiB
}

func TestAdvisedDelSavesWhatWasPromised(t *testing.T) {
	script := harness.Testdata("stages.py")
	r := record(t, "--", harness.Python(t), "-B", script)
	advised := regexp.MustCompile("^in stages.py, `(del [^`]+)` after line (\\d+) would").FindStringSubmatch(advice(r))
	if advised == nil {
		t.Fatalf("the advice is %q", advice(r))
	}
	source, err := os.ReadFile(script)
	harness.Must(t, err)
	line, _ := strconv.Atoi(advised[2])
	changed := strings.Join(slices.Insert(strings.Split(string(source), "\n"), line, "    "+advised[1]), "\n")
	want, before := bare(t, string(source))
	got, after := bare(t, changed)
	if promised := r.Peak.Advice[0].Bytes; got != want || !isAbout(before-after, promised) {
		t.Errorf("%q gives %s for %s, and saves %s of the %s promised", advised[0], got, want, units.Bytes(before-after), units.Bytes(promised))
	}
}

func TestNoDelIsAdvisedThatIsUselessOrHarmful(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"held_elsewhere", "with_folder"} {
		r := job(t, name)
		if !slices.ContainsFunc(r.Peak.Variables, func(v report.Variable) bool { return v.Name == "raw" }) || strings.Contains(advice(r), "del") {
			t.Errorf("%s: the variables are %+v, and the advice %q", name, r.Peak.Variables, advice(r))
		}
	}
}

func TestGlobalIsListedOnceBesideMultiprocessing(t *testing.T) {
	t.Parallel()
	const script = `import multiprocessing, os, time
table = [os.urandom(4 << 20) for _ in range(30)]
result = []
for _ in range(60):
    result.append(os.urandom(4 << 20))
    time.sleep(0.02)
for _ in range(150):  # on a busy machine censuses come far apart, and one must come near the peak
    bytes(1 << 20)
    time.sleep(0.02)`
	harness.WantText(t, advice(record(t, "--", harness.Python(t), harness.Write(t, t.TempDir(), "job.py", script))), "`del table` after line 2")
}

func TestListOfNumbersCouldBeAnArray(t *testing.T) {
	t.Parallel()
	harness.WantText(t, advice(job(t, "numbers")), "`prices` holds Python numbers")
}

func TestEachWorkersCost(t *testing.T) {
	t.Parallel()
	harness.WantText(t, advice(job(t, "workers")), "each of the 3 workers")
}

func TestOneCallThatIsTooLargeIsNoLeak(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	t.Log(harness.Whymem(t, folder, "run", "-o", "job.wm", "--limit", "700M", "--", harness.Python(t), "-B", harness.Testdata("jobs.py"), "one_call").Stderr)
	finding := harness.Finding(t, harness.Report(t, filepath.Join(folder, "job.wm")), "over-capacity")
	if line := harness.LineOf(t, harness.Testdata("jobs.py"), "# too large"); !strings.Contains(finding.Summary, "one call") || finding.Sites[0].Line != line {
		t.Errorf("got %+v, want over-capacity at line %d", finding, line)
	}
}
