package jupyter

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"whymem/internal/scrub"
)

// Interpreter is a Python that has ipykernel.
type Interpreter struct {
	// Path is what it calls itself, which is not the shim that may have led to it.
	Path string
	// Version is short: "3.12".
	Version string
	// Spec is that of its plain kernel, which says what its ipykernel can do.
	Spec Spec
	// Failure says why ipykernel could not be imported.
	Failure string
}

const describeInterpreter = `
import sys
sys.path[:] = filter(None, sys.path)
import json
found = {"Path": sys.executable, "Version": "%d.%d" % sys.version_info[:2]}
try:
    if sys.version_info < (3, 7):
        raise ImportError("whymem needs Python 3.7 or later")
    from ipykernel.kernelspec import get_kernel_dict
    found["Spec"] = get_kernel_dict()
except Exception as error:
    found["Failure"] = str(error)
print("\n" + json.dumps(found))
`

// FindInterpreter checks the given Python. By default it takes the first that has ipykernel, of the one that whymem
// was installed beside and those on PATH.
func FindInterpreter(given, binary string) (Interpreter, error) {
	if given != "" {
		return examine(given)
	}
	var first error
	for _, name := range []string{filepath.Join(filepath.Dir(binary), "python"), "python", "python3"} {
		if _, err := exec.LookPath(name); err != nil {
			continue
		}
		found, err := examine(name)
		if err == nil {
			return found, nil
		}
		if first == nil {
			first = fmt.Errorf("%w, or name another Python with --python", err)
		}
	}
	if first == nil {
		first = errors.New("there is no python on PATH; name one with --python")
	}
	return Interpreter{}, first
}

func examine(name string) (found Interpreter, err error) {
	if info, err := os.Stat(name); err == nil && info.IsDir() {
		return found, fmt.Errorf("%s is a folder; name the interpreter, as in %s", name, filepath.Join(name, "bin", "python"))
	}
	output, err := exec.Command(name, "-c", describeInterpreter).Output()
	if err != nil {
		return found, fmt.Errorf("cannot run %s as Python: %w", name, err)
	}
	// Start-up files may print too.
	lines := bytes.Split(bytes.TrimSpace(output), []byte("\n"))
	if json.Unmarshal(lines[len(lines)-1], &found) != nil || found.Path == "" {
		return found, fmt.Errorf("%s does not answer as Python would", name)
	}
	if found.Failure != "" {
		install := scrub.ShellLine(slices.Concat([]string{found.Path}, strings.Fields("-m pip install ipykernel")))
		return found, fmt.Errorf("%s has no working ipykernel (%s); install it with: %s", found.Path, found.Failure, install)
	}
	if found.Spec.Metadata == nil {
		found.Spec.Metadata = map[string]any{}
	}
	return found, nil
}
