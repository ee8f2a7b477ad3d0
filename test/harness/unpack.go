package harness

import (
	"os"
	"testing"

	"github.com/klauspost/compress/zstd"
)

// Unpacked returns a recording's lines, as `zstd -dc` prints them.
func Unpacked(t testing.TB, path string) []byte {
	t.Helper()
	packed, err := os.ReadFile(path)
	Must(t, err)
	decoder, err := zstd.NewReader(nil)
	Must(t, err)
	defer decoder.Close()
	text, err := decoder.DecodeAll(packed, nil)
	Must(t, err)
	return text
}
