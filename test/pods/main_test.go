// Package pods_test runs whymem as a container's command, and in front of one.
package pods_test

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"whymem/internal/record"
	"whymem/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// job runs until its input is closed.
type job struct {
	*harness.Process
	input io.Closer
}

func start(t *testing.T, command *exec.Cmd) job {
	t.Helper()
	input, err := command.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	j := job{harness.Start(t, command), input}
	j.Await("ready")
	return j
}

func (j job) finish() harness.Result {
	_ = j.input.Close()
	return j.Wait()
}

// kill ends whymem and the job at once, as an OOM kill in a pod does.
func (j job) kill() {
	_ = syscall.Kill(-j.Cmd.Process.Pid, syscall.SIGKILL)
	j.Wait()
}

var idle = []string{"--", "sh", "-c", "echo ready; cat"}

func read(path string) string {
	text, _ := os.ReadFile(path)
	return string(text)
}

func recordings(folder string) []string {
	paths, _ := filepath.Glob(filepath.Join(folder, "*.wm"))
	return paths
}

func awaitRecordings(t *testing.T, folder string) {
	t.Helper()
	for _, path := range recordings(folder) {
		harness.WaitFor(t, "a header in "+path, func() bool { _, err := record.Open(path); return err == nil })
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestTheExampleManifestIsValid(t *testing.T) {
	t.Parallel()
	manifest := filepath.Join(harness.Root(), "examples", "kubernetes.yaml")
	result := harness.Start(t, exec.Command(harness.Service(t, "kubernetes-validate"), "--strict", manifest)).Wait()
	if harness.WantText(t, result.Stdout, "passed"); result.Code != 0 {
		t.Errorf("%+v", result)
	}
}
