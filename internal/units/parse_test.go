package units

import (
	"strings"
	"testing"
)

func TestSizesAreReadAsTyped(t *testing.T) {
	for typed, want := range map[string]int64{
		"8G": 8 * GiB, "8g": 8 * GiB, "8GiB": 8 * GiB, "8Gi": 8 * GiB, "8 GB": 8 * GiB, " 8\u00a0gb\r\n": 8 * GiB,
		"1.5G": 1536 * MiB, ".5G": 512 * MiB, "900M": 900 * MiB, "64k": 64 * KiB, "2T": 2048 * GiB,
		"1000000": 1_000_000, "512B": 512, "0": 0,
	} {
		if got, err := ParseSize(typed); got != want || err != nil {
			t.Errorf("ParseSize(%q) = %d, %v; want %d", typed, got, err, want)
		}
	}
}

func TestABadSizeShowsTheRightForm(t *testing.T) {
	for typed, want := range map[string]string{
		"8000": "8000M", "999999": "needs a unit", "1,5G": "write 1.5G", "1,500M": "1500M or 1.500M",
		"2,000,000": "write 2000000", "": "empty", "-1G": "not a size", "8X": "not a size", "G": "not a size",
		"1e9": "not a size", "NaN": "not a size", "99999999P": "too large", "8 G 2": "not a size",
	} {
		if _, err := ParseSize(typed); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("ParseSize(%q) fails with %v; want %q", typed, err, want)
		}
	}
}
