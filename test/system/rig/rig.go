// Package rig runs commands under the real enforcers of memory limits: a Slurm node in namespaces of its own, and a
// Linux guest in qemu. Neither has a network, touches this machine's cgroups, or outlives its test.
//
// In both, commands start in /work, which is first on the PATH and holds whymem and the files that the test gave.
// The package under test calls harness.Main.
package rig

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"whymem/test/harness"
)

// exitUnavailable is how scripts/rigs says that this machine cannot make a rig.
const exitUnavailable = 77

// prepare returns the root folder of a rig, which tests share and must not change.
func prepare(t testing.TB, name string) string {
	t.Helper()
	var complaint strings.Builder
	command := exec.Command(filepath.Join(harness.Root(), "scripts/rigs"), name)
	command.Stderr = &complaint
	root, err := command.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == exitUnavailable {
		t.Skipf("no %s rig here: %s", name, strings.TrimSpace(complaint.String()))
	} else if err != nil {
		t.Fatalf("prepare the %s rig: %v\n%s", name, err, &complaint)
	}
	return strings.TrimSpace(string(root))
}

// OldLibc returns the root folder of a Debian whose glibc is older than 2.34, with busybox and Python.
func OldLibc(t testing.TB) string {
	t.Helper()
	return prepare(t, "old-libc")
}

// tool finds a program, also where only root's PATH looks, or skips the test.
func tool(t testing.TB, name, debianPackage string) string {
	t.Helper()
	for _, candidate := range []string{name, "/usr/sbin/" + name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	t.Skipf("no %s here; Debian has it in %s", name, debianPackage)
	return ""
}

// furnish puts a build of whymem and the test's files in a folder.
func furnish(t testing.TB, folder, whymem string, files []string) {
	t.Helper()
	for _, file := range append([]string{whymem}, files...) {
		if os.Link(file, filepath.Join(folder, filepath.Base(file))) != nil {
			run(t, "cp", file, folder)
		}
	}
}

func run(t testing.TB, program string, arguments ...string) {
	t.Helper()
	if output, err := exec.Command(program, arguments...).CombinedOutput(); err != nil {
		t.Fatalf("%s %q: %v\n%s", program, arguments, err, output)
	}
}
