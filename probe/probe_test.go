package probe

import (
	"bytes"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestInstall(t *testing.T) {
	path, err := Install()
	if found, _ := os.ReadFile(path); err != nil || !bytes.Equal(found, library) || !IsProbe(path) {
		t.Errorf("%s has %d bytes (%v), want the probe", path, len(found), err)
	}
}

func TestEnvironment(t *testing.T) {
	const path = "/cache/whymem-probe-new.so"
	for name, c := range map[string]struct{ given, want []string }{
		"plain": {
			[]string{"A=1=2", "EMPTY="},
			[]string{"A=1=2", "EMPTY=", "LD_PRELOAD=" + path, "ASAN_OPTIONS=verify_asan_link_order=0", "WHYMEM_SOCKET=new"},
		},
		"the job's own settings stay": {
			[]string{"LD_PRELOAD=a.so /lib/b.so:c.so", "ASAN_OPTIONS=detect_leaks=0"},
			[]string{"LD_PRELOAD=" + path + ":a.so:/lib/b.so:c.so", "ASAN_OPTIONS=verify_asan_link_order=0:detect_leaks=0", "WHYMEM_SOCKET=new"},
		},
		"under another whymem": {
			Environment([]string{"LD_PRELOAD=a.so", "ASAN_OPTIONS=detect_leaks=0"}, "/old/whymem-probe-old.so", "old"),
			[]string{"LD_PRELOAD=" + path + ":a.so", "ASAN_OPTIONS=verify_asan_link_order=0:detect_leaks=0", "WHYMEM_SOCKET=new"},
		},
	} {
		if diff := cmp.Diff(c.want, Environment(c.given, path, "new")); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}
