// Package pods_test runs whymem as a container's command, and in front of one.
package pods_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"whymem/internal/record"
	"whymem/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// kill ends whymem and the job at once, as an OOM kill in a pod does.
func kill(j *harness.Held) {
	_ = syscall.Kill(-j.Cmd.Process.Pid, syscall.SIGKILL)
	j.Wait()
}

var idle = []string{"--", "sh", "-c", "echo ready; cat"}

func read(path string) string {
	text, _ := os.ReadFile(path)
	return string(text)
}

func awaitRecordings(t *testing.T, folder string) {
	t.Helper()
	for _, path := range harness.Recordings(folder) {
		harness.WaitFor(t, "a header in "+path, func() bool { _, err := record.Open(path); return err == nil })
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
