// Package harness runs the real whymem binary on real jobs, for the tests of other packages.
package harness

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
)

// Binary is the whymem that Main built. Any user may run it.
var Binary string

// Main builds whymem and runs the tests. Call it from TestMain.
func Main(m *testing.M) {
	folder, err := os.MkdirTemp("", "whymem-test-")
	if err == nil {
		Binary = filepath.Join(folder, "whymem")
		err = errors.Join(os.Chmod(folder, 0o755), Build(Binary))
	}
	code := 1
	if err == nil {
		code = m.Run()
	} else {
		fmt.Fprintln(os.Stderr, err)
	}
	_ = os.RemoveAll(folder)
	os.Exit(code)
}

// Build builds whymem, with more variables for the go command.
func Build(path string, variables ...string) error {
	command := exec.Command("go", "build", "-buildvcs=false", "-tags=inherit", "-ldflags=-checklinkname=0", "-o", path, "./cmd/whymem")
	command.Dir = Root()
	command.Env = slices.Concat(os.Environ(), []string{"CGO_ENABLED=0"}, variables)
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("build whymem: %w\n%s", err, output)
	}
	return os.Chmod(path, 0o755)
}

// Root is the top of the checkout.
func Root() string {
	folder, _ := os.Getwd()
	for ; folder != filepath.Dir(folder); folder = filepath.Dir(folder) {
		if _, err := os.Stat(filepath.Join(folder, "go.mod")); err == nil {
			break
		}
	}
	return folder
}
