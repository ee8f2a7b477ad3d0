package python_test

import (
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"whymem/internal/diagnose"
	"whymem/internal/table"
	"whymem/probe"
	"whymem/test/harness"
)

// A job is this long in its hazard, and meets it at a different moment each time.
const censusesInAHazard = 25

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

// sameUnderCensuses is sameWithWhymem with the test in whymem's place, asking for one census after another. The job
// prints "ready" once it is in its hazard, and stays there until its folder has a file named "done".
func sameUnderCensuses(t *testing.T, command ...string) {
	t.Helper()
	library, err := probe.Install()
	if err != nil {
		t.Fatal(err)
	}
	listener, err := table.Listen()
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	bare := startBare(t, command)
	process := commandIn(t, t.TempDir(), command)
	process.Env = probe.Environment(process.Env, library, listener.Name)
	job := harness.Start(t, process)
	job.Await("ready")
	ended := make(chan harness.Result, 1)
	go func() {
		defer close(ended)
		ended <- job.Wait()
	}()

	var main *table.Table
	for served := -1; ; {
		for _, arrived := range listener.Accept() {
			if arrived.PID == process.Process.Pid && main == nil {
				main = arrived
				defer main.Close()
			} else {
				arrived.Close()
			}
		}
		if main != nil && main.Refresh() == nil && main.CensusServed() {
			if served++; served == censusesInAHazard {
				harness.Write(t, process.Dir, "done", "")
			}
			main.RequestCensus(time.Minute, 1<<30) // also while the job ends
		}
		select {
		case result := <-ended:
			wantSame(t, bare.Wait(), result)
			if served < censusesInAHazard {
				t.Fatalf("the job ended after %d censuses", served)
			}
			return
		case <-time.After(time.Millisecond):
		}
	}
}

// wantLines checks that a finding has a site at each line of a script that holds one of the marks.
func wantLines(t *testing.T, finding diagnose.Finding, script string, marks ...string) {
	t.Helper()
	for _, mark := range marks {
		line := harness.LineOf(t, script, mark)
		if !slices.ContainsFunc(finding.Sites, func(site diagnose.Site) bool { return site.File == script && site.Line == line }) {
			t.Errorf("no site at line %d (%s): %+v", line, mark, finding.Sites)
		}
	}
}
