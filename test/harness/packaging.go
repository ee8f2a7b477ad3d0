package harness

import (
	"bytes"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// PackagingPython is an interpreter that has hatchling, pytest and xdist.
func PackagingPython(t testing.TB) string {
	t.Helper()
	var complaints bytes.Buffer
	command := exec.Command(filepath.Join(Root(), "scripts", "cache.py"), "packaging")
	command.Stderr = &complaints
	folder, err := command.Output()
	if err != nil {
		t.Fatalf("this needs hatchling and pytest, which `scripts/cache.py packaging` did not install: %v\n%s", err, &complaints)
	}
	return filepath.Join(strings.TrimSpace(string(folder)), "bin", "python")
}
