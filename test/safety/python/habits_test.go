package python_test

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"whymem/internal/analysis/report"
	"whymem/test/harness"
)

func TestJobThatStripsItselfKeepsItsLines(t *testing.T) {
	t.Parallel()
	script := harness.Testdata("strips_itself.py")
	r := harness.Report(t, sameWithWhymem(t, harness.Python(t), script))
	var retained report.Finding
	for _, finding := range r.Findings {
		if finding.Cause != "python-retained" || finding.IsGuess {
			t.Errorf("a finding that no census backs: %+v", finding)
		}
		retained.Sites = slices.Concat(retained.Sites, finding.Sites)
	}
	wantLines(t, retained, script, "# itself", "# its fork", "# its child")
}

func TestDaemonOutlivesWhymem(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	command := harness.Command(folder, "run", "--quiet", "--", harness.Python(t), "-B", "-W", "ignore", harness.Testdata("daemon.py"))
	// Pipes, as in $(...): these end only once no process is left that holds them.
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	command.Stdout, command.Stderr = writer, writer
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	writer.Close()
	hasEnded := false
	t.Cleanup(func() {
		text, _ := os.ReadFile(filepath.Join(folder, "pid"))
		if pid, err := strconv.Atoi(string(text)); err == nil && !hasEnded {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	})
	_ = reader.SetReadDeadline(time.Now().Add(2 * time.Minute))
	if said, err := io.ReadAll(reader); err != nil || string(said) != "started\n" {
		_ = command.Process.Kill()
		t.Fatalf("whymem's output: %q, %v", said, err)
	}
	if err := command.Wait(); err != nil {
		t.Fatal(err)
	}

	harness.Write(t, folder, "done", "")
	var log []byte
	harness.WaitFor(t, "the daemon's last line", func() bool {
		log, _ = os.ReadFile(filepath.Join(folder, "log"))
		hasEnded = bytes.HasSuffix(log, []byte("ended\n"))
		return hasEnded
	})
	want := []string{"ready", "thread 50000000", "fork 50000000", "child 50000000", "itself 50000000", "descriptors 3", "ended", ""}
	if string(log) != strings.Join(want, "\n") {
		t.Errorf("the daemon wrote %q", log)
	}
}
