//go:build thorough

package python_test

import (
	"testing"

	"whymem/test/harness"
)

var cpythonVersions = []string{"3.8", "3.12", "3.14"}

var cpythonModules = []string{
	"test_asyncio", "test_subprocess", "test_signal", "test_weakref", "test_threading", "test_threading_local",
	"test_threadsignals", "test_thread", "test_fork1", "test_wait4", "test_gc", "test_ctypes", "test_mmap",
}

func compareOffline(t *testing.T, name string, tests suite) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		tests.isOffline = true
		tests.compare(t)
	})
}

func TestCPythonsOwnTests(t *testing.T) {
	t.Parallel()
	for _, version := range cpythonVersions {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			python := provided(t, "own-tests", version)
			for _, method := range []string{"spawn", "forkserver", "fork"} {
				tests := cpythonSuite(python, "--testdir", harness.Testdata("multiprocessing_suite"), "test_start_method")
				tests.variables = []string{"START_METHOD=" + method, "PYTHONDONTWRITEBYTECODE=1"}
				compareOffline(t, "multiprocessing_"+method, tests)
			}
			for _, module := range cpythonModules {
				compareOffline(t, module, cpythonSuite(python, module))
			}
		})
	}
}

// These make the oddest objects and frames, and none of them opens a socket.
func TestCPythonsOwnTestsUnderCensuses(t *testing.T) {
	t.Parallel()
	for _, version := range cpythonVersions {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			tests := cpythonSuite(provided(t, "own-tests", version),
				"test_gc", "test_weakref", "test_finalization", "test_frame", "test_generators", "test_coroutines",
				"test_descr", "test_class", "test_dict", "test_ordered_dict", "test_deque", "test_set", "test_memoryview",
				"test_ctypes", "test_sys_settrace", "test_threading_local")
			tests.isCensused = true
			tests.compare(t)
		})
	}
}

// These are the parts of numpy that allocate, map files, count references or start threads.
func TestNumpysOwnTests(t *testing.T) {
	t.Parallel()
	python := provided(t, "numpy-tests", "3.12")
	for _, module := range []string{"test_multiarray", "test_memmap", "test_mem_overlap", "test_multithreading", "test_regression"} {
		// pytest cannot pick cases by the names in its JUnit file, so a difference runs the whole module again.
		compareOffline(t, module, suite{command: func(junit string, _ []string) []string {
			return []string{
				python, "-m", "pytest", "--quiet", "-p", "no:cacheprovider", "--junit-xml", junit,
				"-m", "not slow", "--pyargs", "numpy._core.tests." + module,
			}
		}})
	}
}
