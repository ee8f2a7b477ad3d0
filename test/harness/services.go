package harness

import (
	"bytes"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Service is the path of gunicorn, uvicorn, apptainer, prometheus, promtool or kubernetes-validate, installed on first use.
func Service(t testing.TB, name string) string {
	t.Helper()
	environment, folder, installers := "services", "bin", []string{"micromamba", "mamba", "conda"}
	if name == "promtool" {
		environment, folder, installers = "promtool", "usr/bin", []string{"apt-get"}
	}
	var complaints bytes.Buffer
	command := exec.Command(filepath.Join(Root(), "scripts", "cache.py"), environment)
	command.Stderr = &complaints
	root, err := command.Output()
	if err == nil {
		return filepath.Join(strings.TrimSpace(string(root)), folder, name)
	}
	for _, installer := range installers {
		if _, missing := exec.LookPath(installer); missing == nil {
			t.Fatalf("this needs %s, which `scripts/cache.py %s` did not install: %v\n%s", name, environment, err, &complaints)
		}
	}
	t.Skipf("this needs %s, and there is no %s to install it with", name, installers[0])
	return ""
}
