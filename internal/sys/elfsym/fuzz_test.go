package elfsym

import (
	"encoding/binary"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"whymem/internal/units"
)

// editBytes is the size of one edit: two bytes for where, and the new byte.
const editBytes = 3

// FuzzADamagedLibrary changes some bytes of a real program. The recorder reads whatever the job has mapped.
func FuzzADamagedLibrary(f *testing.F) {
	program, _, reserve := build(f, "-g")
	sound, err := os.ReadFile(program)
	if err != nil {
		f.Fatal(err)
	}
	// Most of a small program is padding.
	var places []int
	for at := 7; at < len(sound); at++ {
		if binary.LittleEndian.Uint64(sound[at-7:]) != 0 {
			places = append(places, at)
		}
	}
	random := rand.NewChaCha8([32]byte{})
	for i := range 64 {
		edits := make([]byte, editBytes<<(i%8))
		_, _ = random.Read(edits)
		f.Add(edits)
	}
	path := filepath.Join(f.TempDir(), "damaged")
	f.Fuzz(func(t *testing.T, edits []byte) {
		damaged := slices.Clone(sound)
		for ; len(edits) >= editBytes; edits = edits[editBytes:] {
			damaged[places[int(binary.LittleEndian.Uint16(edits))%len(places)]] = edits[2]
		}
		if err := os.WriteFile(path, damaged, 0o600); err != nil {
			t.Fatal(err)
		}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		found := Lookup(path, []uint64{reserve}, true)[0]
		runtime.ReadMemStats(&after)
		if after.TotalAlloc-before.TotalAlloc > 32*units.MiB || len(found.Function) > longestName {
			t.Errorf("%+v took %d bytes", found, after.TotalAlloc-before.TotalAlloc)
		}
	})
}
