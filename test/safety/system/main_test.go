// Package system_test compares jobs with and without whymem, on machines that are not as whymem would like them.
package system_test

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"whymem/internal/analysis/diagnose"
	"whymem/internal/analysis/report"
	"whymem/internal/app/load"
	"whymem/internal/record"
	"whymem/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// jobStatus is how the jobs of testdata end when all is well.
const jobStatus = 7

func needTool(t *testing.T, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		t.Skipf("this needs %s", name)
	}
	return path
}

// compile builds a job of testdata, with its lines.
func compile(t *testing.T, name string, flags ...string) string {
	t.Helper()
	return harness.Compile(t, harness.Testdata(name), append([]string{"-g", "-pthread"}, flags...)...)
}

// shell prepares a script that runs "$@", in a folder of its own.
func shell(t *testing.T, script string, words ...string) *exec.Cmd {
	command := harness.Command(t.TempDir())
	command.Path, command.Args = "/bin/sh", append([]string{"sh", "-c", script, "sh"}, words...)
	return command
}

// underWhymem is the command line that records a job, quietly.
func underWhymem(recording string, job ...string) []string {
	return append([]string{harness.Binary, "run", "-q", "-o", recording, "--"}, job...)
}

// wantSame has a script run a job as "$@", bare and under whymem. It returns what both runs left.
func wantSame(t *testing.T, script string, job ...string) harness.Result {
	t.Helper()
	recording := filepath.Join(t.TempDir(), "job.wm")
	bare := harness.Start(t, shell(t, script, job...))
	got := harness.Start(t, shell(t, script, underWhymem(recording, job...)...)).Wait()
	if diff := cmp.Diff(bare.Wait(), got); diff != "" {
		t.Fatalf("-bare +under whymem:\n%s", diff)
	}
	return got
}

func wantFinished(t *testing.T, result harness.Result) {
	t.Helper()
	if result.Code != jobStatus || !strings.Contains(result.Stdout, "finished") {
		t.Fatalf("the job did not run to its end: %+v", result)
	}
}

// holdOpen gives a command a stdin that stays open until the result is closed, even if whymem ends.
func holdOpen(t *testing.T, command *exec.Cmd) io.WriteCloser {
	reader, writer, err := os.Pipe()
	harness.Must(t, err)
	t.Cleanup(func() { _, _ = reader.Close(), writer.Close() })
	command.Stdin = reader
	return writer
}

// held is what the jobs of testdata keep.
const held = 40 * harness.MiB

// awaitPart waits until a recording gives about so many bytes to a part of the job whose name holds a text.
func awaitPart(t *testing.T, path, name string, bytes int64) {
	t.Helper()
	var parts []report.Part
	defer func() {
		if t.Failed() {
			t.Logf("the parts are %+v", parts)
		}
	}()
	harness.WaitFor(t, fmt.Sprintf("%d MiB for %q", bytes/harness.MiB, name), func() bool {
		if recording, err := record.Open(path); err == nil {
			parts = load.Report(recording, diagnose.Liveness{Recorder: true, Job: true}).Footprint
		}
		return slices.ContainsFunc(parts, func(part report.Part) bool {
			return strings.Contains(part.Name, name) && part.Bytes > bytes*3/4 && part.Bytes < bytes*3/2
		})
	})
}

// The lines of hold.c and churn.c that keep it.
const holdsLine, churnsLine = "kept = memset(malloc", "kept = memset(take"
