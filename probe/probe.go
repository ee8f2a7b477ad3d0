// Package probe holds the library that whymem preloads into a job, and puts it where the loader can find it.
// The C source is in src, and the Python agent that it embeds is agent.py.
package probe

//go:generate ./build.sh

import (
	"bytes"
	"crypto/sha256"
	"debug/elf"
	"fmt"
	"path/filepath"
	"strings"
	"sync"

	"whymem/internal/sys/install"
)

const filePrefix = "whymem-probe-"

// Install returns the path of a copy of the probe, writing one if needed.
func Install() (string, error) {
	path, err := install.Library(filePrefix, library)
	if err != nil {
		return "", fmt.Errorf("no safe place for the probe (%w); set XDG_CACHE_HOME to a folder of your own", err)
	}
	return path, nil
}

// Library is the probe's file.
func Library() []byte { return library }

// InjectedName is what a copy for `attach --inject` is called.
var InjectedName = sync.OnceValue(func() string {
	sum := sha256.Sum256(library)
	return fmt.Sprintf("%sinjected-%x.so", filePrefix, sum[:8])
})

// Stub is the code of src/inject/stub.c.
var Stub = sync.OnceValue(func() []byte {
	file, _ := elf.NewFile(bytes.NewReader(library)) // it is our own build
	code, _ := file.Section("whymem_stub").Data()
	return code
})

// Environment returns environ with what makes a job load the probe at path and report to the named socket.
// The job's own preloads stay, behind the probe, which forwards to them.
func Environment(environ []string, path, socket string) []string {
	preloads := []string{path}
	// AddressSanitizer refuses to start unless it comes first. The job's own options follow ours, and so win.
	const anyLinkOrder = "verify_asan_link_order=0"
	sanitizer := anyLinkOrder
	var result []string
	for _, entry := range environ {
		switch name, value, _ := strings.Cut(entry, "="); name {
		case "LD_PRELOAD":
			for _, other := range strings.FieldsFunc(value, func(r rune) bool { return r == ' ' || r == ':' }) {
				if !IsProbe(other) {
					preloads = append(preloads, other)
				}
			}
		case "ASAN_OPTIONS":
			if own := strings.TrimPrefix(strings.TrimPrefix(value, anyLinkOrder), ":"); own != "" {
				sanitizer += ":" + own
			}
		case "WHYMEM_SOCKET":
		default:
			result = append(result, entry)
		}
	}
	return append(result, "LD_PRELOAD="+strings.Join(preloads, ":"), "ASAN_OPTIONS="+sanitizer, "WHYMEM_SOCKET="+socket)
}

// IsProbe reports whether path names a copy of the probe, of any version.
func IsProbe(path string) bool { return strings.HasPrefix(filepath.Base(path), filePrefix) }
