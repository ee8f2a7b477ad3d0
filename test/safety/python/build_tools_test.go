package python_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"whymem/internal/record"
	"whymem/test/harness"
)

// keptList is how a holder's path names the list in which each of these jobs leaks.
const keptList = "kept -> list["

// eachProvided runs a test on what scripts/suites provides for the usual version of Python; if thorough, also for the
// others. With no usual version, the test runs only if thorough.
func eachProvided(t *testing.T, kind, usual string, others []string, test func(t *testing.T, path string)) {
	t.Parallel()
	var versions []string
	if usual != "" {
		versions = append(versions, usual)
	}
	if isThorough {
		versions = append(versions, others...)
	}
	if len(versions) == 0 {
		t.Skipf("%s is slow to build; `make test-thorough` runs it", kind)
	}
	for _, version := range versions {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			test(t, provided(t, kind, version))
		})
	}
}

// wantWholeCensuses keeps a comparison from passing only because no census was taken, or because one failed.
func wantWholeCensuses(t *testing.T, path string) {
	t.Helper()
	recording, err := record.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	if len(recording.Censuses) == 0 {
		t.Errorf("no census was taken: %+v", recording.Processes)
	}
	for _, census := range recording.Censuses {
		// One of variables has only 50 ms, which a busy machine can take from it.
		if census.Status != record.Complete && (!census.IsOfVariables || census.Status != record.OutOfTime) {
			t.Errorf("the census at %.1f s is %q", census.Time, census.Status)
		}
	}
}

// wantLeakHeldBy checks that the verdict is sure of a leak, and that the first holder's path has each of the parts.
func wantLeakHeldBy(t *testing.T, recording string, parts ...string) {
	t.Helper()
	wantWholeCensuses(t, recording)
	finding := harness.Finding(t, harness.Report(t, recording), "python-retained")
	t.Logf("holders %q", finding.Holders)
	isMissing := func(part string) bool { return !strings.Contains(finding.Holders[0], part) }
	if finding.IsGuess || len(finding.Holders) == 0 || slices.ContainsFunc(parts, isMissing) {
		t.Errorf("want a holder with %q: %+v", parts, finding)
	}
}

// sameInBothWorkloads runs a job in each of the two ways of workload.py. Objects of these classes hold its leak.
func sameInBothWorkloads(t *testing.T, job []string, classes ...string) {
	t.Run("leak", func(t *testing.T) {
		recording := sameWithWhymem(t, slices.Concat(job, []string{"leak"})...)
		wantLeakHeldBy(t, recording, append([]string{keptList}, classes...)...)
	})
	t.Run("censuses", func(t *testing.T) { sameUnderCensuses(t, slices.Concat(job, []string{"censuses"})...) })
}

func sameWithCompiledRows(t *testing.T, python string) {
	sameInBothWorkloads(t, []string{python, harness.Testdata("rows_job.py")}, "Row")
}

func sameWithBoundStore(t *testing.T, python string) {
	sameInBothWorkloads(t, []string{python, harness.Testdata("store_job.py")}, "Record", "Shelf")
}

// PyInstaller's program has no Python in it at first, and loads libpython with dlopen.
func sameWhenFrozen(t *testing.T, program string) {
	path := sameWithWhymem(t, program, "leak")
	recording, err := record.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	hasCensus := func(process record.Process) bool { return process.HasCensus }
	if !slices.ContainsFunc(slices.Collect(maps.Values(recording.Processes)), hasCensus) {
		t.Fatalf("the results are the same, but no process can take a census: %+v", recording.Processes)
	}
	wantLeakHeldBy(t, path, keptList, "Row")
	sameUnderCensuses(t, program, "censuses")
}

// CPython's frames changed in 3.11, and a compiler makes its own in another way before and after.
var beforeAndAfter311 = []string{"3.10", "3.14"}

func TestBuiltWithCython(t *testing.T) {
	eachProvided(t, "cython", "3.11", beforeAndAfter311, func(t *testing.T, python string) {
		sameWithCompiledRows(t, python)
		t.Run("profiled", func(t *testing.T) {
			sameUnderCensuses(t, python, harness.Testdata("rows_job.py"), "censuses", "profiled")
		})
	})
}

func TestBuiltWithMypyc(t *testing.T) {
	eachProvided(t, "mypyc", "3.11", beforeAndAfter311, sameWithCompiledRows)
}

// Nuitka's frames do not hold their locals where CPython's do.
func TestBuiltWithNuitka(t *testing.T) {
	eachProvided(t, "nuitka", "3.10", []string{"3.11", "3.12", "3.14"}, func(t *testing.T, python string) {
		sameWithCompiledRows(t, python)
		t.Run("leak in a compiled local", func(t *testing.T) {
			wantWholeCensuses(t, sameWithWhymem(t, python, harness.Testdata("compiled_main.py")))
		})
	})
}

// The job's own code is all compiled, so here it is mostly Nuitka that runs the pending calls.
func TestBuiltWithNuitkaAsAProgram(t *testing.T) {
	eachProvided(t, "nuitka-program", "", beforeAndAfter311, func(t *testing.T, program string) {
		sameInBothWorkloads(t, []string{program}, "Row")
	})
}

func TestBuiltWithPybind11(t *testing.T) {
	eachProvided(t, "pybind11", "3.11", []string{"3.14"}, sameWithBoundStore)
}

func TestBuiltWithNanobind(t *testing.T) {
	eachProvided(t, "nanobind", "3.11", []string{"3.14"}, sameWithBoundStore)
}

func TestBuiltWithPyInstaller(t *testing.T) {
	eachProvided(t, "pyinstaller", "3.11", []string{"3.13"}, sameWhenFrozen)
}

// This one unpacks itself, and runs the job in a child.
func TestBuiltWithPyInstallerAsOneFile(t *testing.T) {
	eachProvided(t, "pyinstaller-onefile", "", []string{"3.11"}, sameWhenFrozen)
}
