package python_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"whymem/internal/analysis/report"
	"whymem/test/harness"
)

const (
	// A job stays in its hazard for so many censuses, each of which meets it at another moment.
	censusesInAHazard = 25
	// Or for fewer that take this long together, as with torch on a busy machine.
	pausesInAHazard = 10 * time.Second
)

func commandIn(t *testing.T, folder string, command []string) *exec.Cmd {
	t.Helper()
	process := exec.Command(command[0], command[1:]...)
	process.Dir = folder
	process.Env = append(process.Environ(), "PYTHONDONTWRITEBYTECODE=1")
	return process
}

// startBare starts a job without whymem, and tells it that no census will come.
func startBare(t *testing.T, command []string) *harness.Process {
	t.Helper()
	folder := t.TempDir()
	harness.Write(t, folder, "done", "")
	return harness.Start(t, commandIn(t, folder, command))
}

func wantSame(t *testing.T, bare, wrapped harness.Result) {
	t.Helper()
	if bare.Code != 0 || bare.Stdout == "" {
		t.Fatalf("the job does not work even without whymem: %+v", bare)
	}
	if wrapped != bare {
		t.Fatalf("without whymem: %+v\nwith whymem: %+v", bare, wrapped)
	}
}

// sameWithWhymem runs a job bare and under `whymem run`, wants the same output and status, and returns the recording.
func sameWithWhymem(t *testing.T, command ...string) string {
	t.Helper()
	folder := t.TempDir()
	recording := filepath.Join(folder, "job.wm")
	bare := startBare(t, command)
	whymem := []string{harness.Binary, "run", "--quiet", "-o", recording, "--"}
	wrapped := harness.Start(t, commandIn(t, folder, slices.Concat(whymem, command)))
	wantSame(t, bare.Wait(), wrapped.Wait())
	return recording
}

// sameUnderCensuses is sameWithWhymem with one census after another, to the job's very end. The job prints "ready"
// once it is in its hazard, and stays there until its folder has a file named "done".
func sameUnderCensuses(t *testing.T, command ...string) {
	t.Helper()
	bare, censor := startBare(t, command), startCensor(t)
	job := harness.Start(t, commandIn(t, t.TempDir(), slices.Concat(censor.prefix, command)))
	job.Await("ready")
	served, paused := censor.served.Load(), censor.paused.Load()
	isEnough := func() bool {
		return censor.served.Load()-served >= censusesInAHazard || time.Duration(censor.paused.Load()-paused) >= pausesInAHazard
	}
	go func() {
		for !isEnough() {
			if time.Sleep(time.Millisecond); t.Context().Err() != nil {
				return
			}
		}
		_ = os.WriteFile(filepath.Join(job.Dir, "done"), nil, 0o644) // without it, the wait below fails
	}()
	wantSame(t, bare.Wait(), job.Wait())
	if failure := censor.failure.Load(); failure != nil {
		t.Errorf("a census failed: %s", failure)
	}
	if !isEnough() {
		t.Fatalf("the job ended after only %d censuses", censor.served.Load()-served)
	}
}

// wantLines checks that a finding has a site at each line of a script that holds one of the marks.
func wantLines(t *testing.T, finding report.Finding, script string, marks ...string) {
	t.Helper()
	for _, mark := range marks {
		line := harness.LineOf(t, script, mark)
		if !slices.ContainsFunc(finding.Sites, func(site report.Site) bool { return site.File == script && site.Line == line }) {
			t.Errorf("no site at line %d (%s): %+v", line, mark, finding.Sites)
		}
	}
}
