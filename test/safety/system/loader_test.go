package system_test

import (
	"debug/elf"
	"path/filepath"
	"slices"
	"testing"

	"whymem/test/harness"
)

func TestProbeNeedsLibcAlone(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"probe-amd64.so", "probe-arm64.so"} {
		file, err := elf.Open(filepath.Join(harness.Root(), "probe", "bin", name))
		harness.Must(t, err)
		defer file.Close()
		if needed, err := file.ImportedLibraries(); err != nil || !slices.Equal(needed, []string{"libc.so.6"}) {
			t.Errorf("%s needs %q (%v); see probe/src/core/optional.c", name, needed, err)
		}
	}
}

// The probe reads the loader's tables itself, and must find what the loader would have.
func TestHooksReachTheJobsOwnPreloads(t *testing.T) {
	t.Parallel()
	job := compile(t, "calls_wrapped.c")
	for _, style := range []string{"gnu", "sysv"} {
		library := compile(t, "wrappers.c", "-shared", "-fPIC", "-Wl,--hash-style="+style)
		result := wantSame(t, `LD_PRELOAD=`+library+` exec "$@"`, job)
		harness.WantText(t, result.Stdout, "ftruncate 11, unshare 12, a pending error 1")
	}
}
