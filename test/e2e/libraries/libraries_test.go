// Package libraries_test runs jobs on an installed extension that has the faults of real libraries. Those themselves
// are in testdata/cases.
package libraries_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"whymem/internal/analysis/report"
	"whymem/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// run installs the extension as a distribution with another name than its module's.
func run(t *testing.T, job string) *report.Report {
	t.Helper()
	return runOn(t, harness.Python(t), job)
}

func runOn(t *testing.T, python, job string) *report.Report {
	t.Helper()
	t.Parallel()
	folder := t.TempDir()
	built := harness.Compile(t, harness.Testdata("pooled.c"), "-shared", "-fPIC", "-pthread", "-isystem", harness.PythonHeaders(t, python))
	installed := filepath.Join(folder, "site-packages")
	metadata := filepath.Join(installed, "fast_tables-1.2.dist-info")
	harness.Must(t, os.MkdirAll(filepath.Join(installed, "pooled"), 0o755))
	harness.Must(t, os.Mkdir(metadata, 0o755))
	harness.Must(t, os.Rename(built, filepath.Join(installed, "pooled", "pooled.so")))
	install := func(name, folder, as string) string {
		source, err := os.ReadFile(harness.Testdata(name))
		harness.Must(t, err)
		return harness.Write(t, folder, as, string(source))
	}
	install("package.py", filepath.Join(installed, "pooled"), "__init__.py")
	harness.Write(t, metadata, "RECORD", "pooled/__init__.py,,\npooled/pooled.so,,\nfast_tables-1.2.dist-info/RECORD,,\n")
	command := harness.Command(folder, "run", "-o", "job.wm", "--", python, "-B", install("jobs.py", folder, "jobs.py"), job)
	command.Env = append(command.Env, "PYTHONPATH="+installed)
	result := harness.Start(t, command).Wait()
	if t.Log(result.Stderr); result.Code != 0 {
		t.Fatalf("the job ended with %d", result.Code)
	}
	return harness.Report(t, filepath.Join(folder, "job.wm"))
}

func wantOwner(t *testing.T, finding report.Finding, want string) {
	t.Helper()
	var got string
	if finding.Owner != nil {
		got = finding.Owner.String()
	}
	if got != want {
		t.Errorf("the owner is %q, want %q", got, want)
	}
}

func TestPoolGoesToTheLineThatFilledIt(t *testing.T) {
	finding := harness.Finding(t, run(t, "pool"), "python-retained")
	if line := harness.LineOf(t, harness.Testdata("jobs.py"), "# fills the pool"); finding.Sites[0].Line != line || finding.IsGuess {
		t.Errorf("got %+v, want line %d for certain", finding, line)
	}
	harness.WantText(t, strings.Join(finding.Holders, "|"), "history -> list[", "Holder")
	wantOwner(t, finding, "")
}

func TestASlowFillIsNotTheLineThatMappedThePool(t *testing.T) {
	t.Parallel()
	script := harness.Testdata("slow_pool.py")
	recording, _ := harness.Record(t, "--", harness.Python(t), script)
	findings := harness.Report(t, recording).Findings
	if len(findings) != 1 || len(findings[0].Sites) == 0 || findings[0].Sites[0].Line != harness.LineOf(t, script, "# fills the pool") {
		t.Errorf("got %+v, want one finding at the line that fills", findings)
	}
}

func wantKeptBy(t *testing.T, finding report.Finding, function, comment string) {
	t.Helper()
	line := harness.LineOf(t, harness.Testdata("jobs.py"), comment)
	if got := finding.KeptBy; got == nil || got.Symbol != function || got.Line != line {
		t.Errorf("kept by %+v, want %s at line %d", got, function, line)
	}
	wantOwner(t, finding, "fast_tables 1.2")
}

func TestLeakedObjectsHaveATypeACountAndACulprit(t *testing.T) {
	for _, python := range harness.Pythons(t) {
		t.Run(python, func(t *testing.T) {
			if harness.MinorVersion(t, python) < 8 {
				t.Skip("3.7 has no census")
			}
			finding := harness.Finding(t, runOn(t, python, "lost"), "native-retained")
			harness.WantText(t, finding.Summary, " str objects")
			if each := finding.Holdings[0].Bytes / max(finding.Holdings[0].Objects, 1); each < 25_000 || each > 36_000 {
				t.Errorf("got %+v, want 30 KB for each object", finding.Holdings[0])
			}
			wantKeptBy(t, finding, "lose", "# keeps its argument")
		})
	}
}

func TestCulpritThatKeepsACallbacksResult(t *testing.T) {
	wantKeptBy(t, harness.Finding(t, run(t, "lost_result"), "native-retained"), "lose_result", "# keeps the result")
}

func TestCulpritThatKeepsWhatItMakes(t *testing.T) {
	wantKeptBy(t, harness.Finding(t, run(t, "lost_at_birth"), "native-retained"), "new_loser", "# keeps what it makes")
}

func TestCulpritThatCannotBeSeenIsNotNamed(t *testing.T) {
	wantOwner(t, harness.Finding(t, run(t, "lost_unseen"), "native-retained"), "")
}

func TestCallThatReturnsItsArgumentIsNotSingledOut(t *testing.T) {
	finding := harness.Finding(t, run(t, "lost_after_a_return"), "native-retained")
	harness.WantText(t, finding.Evidence[0], "same, lose")
	if wantOwner(t, finding, "fast_tables 1.2"); finding.KeptBy != nil {
		t.Errorf("kept by %+v", finding.KeptBy)
	}
}

func TestInternedStrings(t *testing.T) {
	at := slices.IndexFunc(harness.Pythons(t), func(python string) bool { return harness.MinorVersion(t, python) == 12 })
	if at < 0 {
		t.Skip("only Python 3.12 keeps them, and there is none")
	}
	harness.WantText(t, runOn(t, harness.Pythons(t)[at], "interned").Findings[0].Summary, "interned strings")
}

func TestCurrentItemsCallbackDoesNotHoldTheRegistry(t *testing.T) {
	finding := harness.Finding(t, run(t, "registry"), "python-retained")
	harness.WantText(t, finding.Holders[0], "pooled.Windows")
	wantOwner(t, finding, "fast_tables 1.2")
}

func TestJobKeepsItsOwnProfiler(t *testing.T) {
	wantOwner(t, harness.Finding(t, run(t, "lost_under_profiler"), "native-retained"), "")
}

func TestCycleThroughATypeWithoutTraverse(t *testing.T) {
	finding := harness.Finding(t, run(t, "hidden_cycle"), "native-retained")
	harness.WantText(t, finding.Summary, "Holder hides a reference cycle")
	wantOwner(t, finding, "fast_tables 1.2")
}

func TestNativeLeakIsItsDistributions(t *testing.T) {
	finding := harness.Finding(t, run(t, "native"), "native-retained")
	harness.WantText(t, finding.Remedies[0].Text, "latest fast_tables", "--markdown")
	site := finding.Sites[0]
	harness.WantText(t, strings.Join(site.NativeStack, "|"), "xmalloc in pooled.so|open_table in pooled.so|leak in pooled.so")
	if site.Symbol != "open_table" {
		t.Errorf("allocated by %q, want the caller of the wrapper", site.Symbol)
	}
	wantOwner(t, finding, "fast_tables 1.2")
}

func TestPrivateContainerIsItsLibrarysIfTheLibraryFillsIt(t *testing.T) {
	for job, owner := range map[string]string{"library_fills": "fast_tables 1.2", "user_fills": ""} {
		t.Run(job, func(t *testing.T) {
			finding := harness.Finding(t, run(t, job), "python-retained")
			harness.WantText(t, finding.Holders[0], "Catalog._entries")
			wantOwner(t, finding, owner)
		})
	}
}

func TestSmallLeakedObjectsAreCounted(t *testing.T) {
	holding := harness.Finding(t, run(t, "lost_small"), "native-retained").Holdings[0]
	if each := holding.Bytes / max(holding.Objects, 1); each < 300 || each > 400 {
		t.Errorf("got %+v, want 336 bytes for each object", holding)
	}
}

func TestSourceThatChangesIsWarnedOf(t *testing.T) {
	harness.WantText(t, strings.Join(run(t, "edited").Warnings, "\n"), "jobs.py changed during the run")
}

func TestCaseEmptyViewKeepsItsBase(t *testing.T) {
	const job = `import time, numpy
kept = []
for _ in range(80):
    kept.append(numpy.ones(250_000)[:0])
    time.sleep(0.05)`
	recording, _ := harness.Record(t, "--", harness.CasesPython(t), "-c", job)
	finding := harness.Finding(t, harness.Report(t, recording), "python-retained")
	harness.WantText(t, strings.Join(finding.Holders, "|"), "kept -> list[")
}
