package python_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"whymem/test/harness"
)

func TestFirstLineFindsTheInterpreterUntouched(t *testing.T) {
	eachPython(t, withCensus, func(t *testing.T, python string) {
		for _, flags := range []string{"-B", "-I", "-S", "-E -OO -bb -W error -X dev"} {
			sameUnderCensuses(t, slices.Concat([]string{python}, strings.Fields(flags), []string{harness.Testdata("first_line.py")})...)
		}
	})
}

// coverage.py and the debuggers start this early too, from a .pth file.
func TestHooksFromSitecustomizeSeeNothingOfOurs(t *testing.T) {
	eachPython(t, withCensus, func(t *testing.T, python string) {
		if harness.MinorVersion(t, python) >= 15 {
			t.Skip("a known fault, in docs/limits.md: on 3.15 such hooks see the agent start")
		}
		sameUnderCensuses(t, "env", "PYTHONPATH="+filepath.Dir(harness.Testdata("watchful/sitecustomize.py")),
			python, harness.Testdata("watched.py"))
	})
}

func TestCensusesAmidFinalizers(t *testing.T) {
	eachPython(t, withCensus, func(t *testing.T, python string) {
		sameUnderCensuses(t, python, harness.Testdata("finalizers.py"))
	})
}

func TestCensusesWhileTracemallocStartsAndStops(t *testing.T) {
	eachPython(t, withCensus, func(t *testing.T, python string) {
		sameUnderCensuses(t, python, harness.Testdata("traced.py"))
		sameUnderCensuses(t, python, "-X", "tracemalloc", harness.Testdata("traced.py"))
	})
}

func TestCensusesWhileSubinterpretersComeAndGo(t *testing.T) {
	eachPython(t, withCensus, func(t *testing.T, python string) {
		sameUnderCensuses(t, python, harness.Testdata("subinterpreters.py"), "churn")
	})
}

// The census searches one interpreter, and must not take what another holds for a leak in native code.
func TestSubinterpretersMemoryIsNotCalledNative(t *testing.T) {
	eachPython(t, withCensus, func(t *testing.T, python string) {
		report := harness.Report(t, sameWithWhymem(t, python, harness.Testdata("subinterpreters.py"), "keep"))
		if harness.Finding(t, report, "python-retained"); len(report.Findings) != 1 {
			t.Errorf("findings %+v", report.Findings)
		}
	})
}

func TestForkAfterTheLastThreadDoesNotWarn(t *testing.T) {
	eachPython(t, warnsOfThreads, func(t *testing.T, python string) {
		sameUnderCensuses(t, python, "-W", "always", harness.Testdata("fork_after_thread.py"))
	})
}

func TestCensusesDuringShutdown(t *testing.T) {
	eachPython(t, withCensus, func(t *testing.T, python string) {
		for _, handlers := range []string{"kept", "cleared"} {
			sameUnderCensuses(t, python, harness.Testdata("shutdown.py"), handlers)
		}
	})
}

func TestProgramThatRestartsPython(t *testing.T) {
	eachPython(t, withCensus, func(t *testing.T, python string) {
		const ask = `import os, sys, sysconfig
shared, headers, folder, version = sysconfig.get_config_vars("Py_ENABLE_SHARED", "INCLUDEPY", "LIBDIR", "LDVERSION")
if shared and os.path.exists(f"{folder}/libpython{version}.so"):
    print(sys.base_prefix, "-I" + headers, "-L" + folder, "-Wl,-rpath," + folder, "-lpython" + version, sep="\n", end="")`
		answer, err := exec.Command(python, "-c", ask).Output()
		if err != nil {
			t.Fatal(err)
		}
		words := strings.Split(string(answer), "\n")
		if len(words) == 1 {
			t.Skipf("%s has no shared library", python)
		}
		if _, err := os.Stat(filepath.Join(strings.TrimPrefix(words[1], "-I"), "Python.h")); err != nil {
			t.Skipf("%s was installed without its headers", python)
		}
		sameUnderCensuses(t, "env", "PYTHONHOME="+words[0], harness.Compile(t, harness.Testdata("embeds.c"), words[1:]...))
	})
}
