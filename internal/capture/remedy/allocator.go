package remedy

import (
	"debug/elf"
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
)

// allocator is a malloc that can be preloaded, with the packages that provide it.
type allocator struct {
	files                 []string
	debian, fedora, conda string
}

var machines = map[string]struct {
	elf     elf.Machine
	triplet string
}{"amd64": {elf.EM_X86_64, "x86_64-linux-gnu"}, "arm64": {elf.EM_AARCH64, "aarch64-linux-gnu"}}

var systemFolders = []string{
	"/usr/local/lib", "/usr/local/lib64", "/usr/lib/" + machines[runtime.GOARCH].triplet, "/usr/lib64", "/usr/lib",
}

func (a *allocator) find(name string, environ []string) (string, error) {
	folders := filepath.SplitList(valueOf(environ, "LD_LIBRARY_PATH"))
	if prefix := valueOf(environ, "CONDA_PREFIX"); prefix != "" {
		folders = append(folders, filepath.Join(prefix, "lib"))
	}
	for _, folder := range append(folders, systemFolders...) {
		for _, file := range a.files {
			if path := filepath.Join(folder, file); isPreloadable(path) {
				return path, nil
			}
		}
	}
	return "", fmt.Errorf("%s is not installed: run `apt install %s` or `dnf install %s`; without root, run "+
		"`conda install -c conda-forge %s`, or put the folder of %s on LD_LIBRARY_PATH",
		name, a.debian, a.fedora, a.conda, a.files[0])
}

// isPreloadable refuses what would make the loader complain on the stderr of every process of the job.
func isPreloadable(path string) bool {
	if !filepath.IsAbs(path) || strings.ContainsAny(path, " :\t\n$") {
		return false
	}
	file, err := elf.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	return file.Type == elf.ET_DYN && file.Machine == machines[runtime.GOARCH].elf
}
