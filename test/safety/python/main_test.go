// Package python_test runs Python jobs with and without whymem, and wants no difference.
package python_test

import (
	"bytes"
	"errors"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"whymem/internal/record"
	"whymem/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// The oldest minor versions of Python with a census, and whose os.fork() warns when there are threads.
const (
	withCensus     = 8
	warnsOfThreads = 12
)

// isThorough is set by the build tag of that name.
var isThorough bool

// eachPython runs a test on the oldest and the newest Python that suit it; if thorough, on all between too.
func eachPython(t *testing.T, oldest int, test func(t *testing.T, python string)) {
	t.Parallel()
	pythons := harness.Pythons(t)
	pythons = slices.DeleteFunc(pythons, func(python string) bool { return harness.MinorVersion(t, python) < oldest })
	if len(pythons) == 0 {
		t.Skipf("this needs Python 3.%d or later", oldest)
	}
	if !isThorough && len(pythons) > 2 {
		pythons = []string{pythons[0], pythons[len(pythons)-1]}
	}
	for _, python := range pythons {
		t.Run("3."+strconv.Itoa(harness.MinorVersion(t, python)), func(t *testing.T) {
			t.Parallel()
			test(t, python)
		})
	}
}

// provided is an interpreter from scripts/suites. The test is skipped if this machine cannot have it.
func provided(t *testing.T, kind, version string) string {
	t.Helper()
	const unavailable = 77
	var complaints bytes.Buffer
	command := exec.Command(filepath.Join(harness.Root(), "scripts", "suites"), kind, version)
	command.Stderr = &complaints
	path, err := command.Output()
	if exit := (*exec.ExitError)(nil); errors.As(err, &exit) && exit.ExitCode() == unavailable {
		t.Skip(&complaints)
	} else if err != nil {
		t.Fatalf("scripts/suites %s %s: %v\n%s", kind, version, err, &complaints)
	}
	return strings.TrimSpace(string(path))
}

// wantAgent keeps a comparison from passing only because the probe never got into the job.
func wantAgent(t *testing.T, path string) {
	t.Helper()
	recording, err := record.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	for _, process := range recording.Processes {
		if process.Parent == 0 && process.HasStacks {
			return
		}
	}
	t.Fatalf("the agent did not run in the job's first process: %+v", recording.Processes)
}
