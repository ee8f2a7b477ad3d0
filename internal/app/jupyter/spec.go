// Package jupyter runs a Jupyter kernel under whymem: it writes the kernelspec, keeps the kernels' recordings, and
// answers the extension in python/whymem.
package jupyter

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"

	"whymem/python"
)

const (
	specFile = "kernel.json"
	// packages holds the Python package. By this name its frames count as a library's, and not as the user's.
	packages = "site-packages"
	// bootstrap is given with -c, since a script's frame would be the user's in every stack. As ipykernel's own
	// launcher does, it keeps the notebook's folder off the path while the kernel loads.
	bootstrap = "import sys; sys.path[:] = sys.argv.pop(1), *filter(None, sys.path); from whymem._kernel import main; main()"
)

// Spec is a kernel.json.
type Spec struct {
	Argv        []string       `json:"argv"`
	DisplayName string         `json:"display_name"`
	Language    string         `json:"language"`
	Metadata    map[string]any `json:"metadata"`
	Protocol    string         `json:"kernel_protocol_version,omitempty"`
}

// metadataKey is the key in a spec's metadata that says that whymem wrote it.
const metadataKey = "whymem"

var validName = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]*$`)

// CheckName accepts the names that Jupyter does.
func CheckName(name string) error {
	if !validName.MatchString(name) {
		return fmt.Errorf("%q cannot name a kernel; use letters, digits, '.', '_' and '-', and begin with a letter or a digit", name)
	}
	return nil
}

// Folder is where Jupyter looks for the kernel of this name: under a prefix, or without one in the user's own data.
func Folder(prefix, name string) (string, error) {
	data := os.Getenv("JUPYTER_DATA_DIR")
	if prefix != "" {
		data = filepath.Join(prefix, "share", "jupyter")
	} else if data == "" {
		home, err := os.UserHomeDir()
		if err != nil && os.Getenv("XDG_DATA_HOME") == "" {
			return "", errors.New("HOME is not set; set it or JUPYTER_DATA_DIR, or give --prefix")
		}
		data = filepath.Join(cmp.Or(os.Getenv("XDG_DATA_HOME"), filepath.Join(home, ".local", "share")), "jupyter")
	}
	return filepath.Abs(filepath.Join(data, "kernels", name))
}

// kernelCommand runs the ipykernel of a Python, with the extension from a kernelspec's folder.
func kernelCommand(interpreter, folder string, arguments []string) []string {
	// ipykernel's own kernelspec has the same option, without which its debugger warns.
	return append([]string{interpreter, "-Xfrozen_modules=off", "-c", bootstrap, filepath.Join(folder, packages)}, arguments...)
}

// Install writes a kernelspec. It replaces an earlier one of whymem's, and nothing else.
func Install(folder string, spec Spec) error {
	if entries, err := os.ReadDir(folder); len(entries) > 0 && !isOurs(folder) {
		return fmt.Errorf("%s holds a kernel that is not whymem's, and is left alone; choose another --name", folder)
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	spec.Metadata[metadataKey] = map[string]string{"version": python.Version()}
	encoded, err := json.MarshalIndent(spec, "", " ")
	if err != nil {
		return err
	}
	// The mark comes first, so that an install that was cut short can be done again.
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(folder, specFile), append(encoded, '\n'), 0o644); err != nil {
		return err
	}
	if err := os.RemoveAll(filepath.Join(folder, packages)); err != nil {
		return err
	}
	return os.CopyFS(filepath.Join(folder, packages), python.Package)
}

// Remove deletes a kernelspec of whymem's.
func Remove(folder string) error {
	if _, err := os.Stat(folder); errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("there is no kernel in %s; give the --name and --prefix that it was installed with", folder)
	}
	if !isOurs(folder) {
		return fmt.Errorf("%s holds a kernel that is not whymem's, and is left alone", folder)
	}
	return os.RemoveAll(folder)
}

func isOurs(folder string) bool {
	var spec Spec
	encoded, err := os.ReadFile(filepath.Join(folder, specFile))
	return err == nil && json.Unmarshal(encoded, &spec) == nil && spec.Metadata[metadataKey] != nil
}
