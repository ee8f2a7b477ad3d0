package units

import (
	"math"
	"testing"
)

func expect[T comparable](t *testing.T, format func(T) string, cases map[T]string) {
	t.Helper()
	for value, want := range cases {
		if got := format(value); got != want {
			t.Errorf("%v: got %q, want %q", value, got, want)
		}
	}
}

func TestBytes(t *testing.T) {
	expect(t, Bytes, map[int64]string{
		0: "0 B", 1023: "1023 B", KiB: "1 KiB", 712 * MiB: "712 MiB", 1638 * MiB: "1.6 GiB",
		8 * GiB: "8 GiB", 10*GiB - 1: "10 GiB", 38*GiB + 300*MiB: "38 GiB", GiB - 1: "1 GiB",
		-1536: "-1.5 KiB", 2048 * GiB: "2 TiB", math.MinInt64: "-8 EiB",
	})
}

func TestSigned(t *testing.T) {
	expect(t, Signed, map[int64]string{159 * MiB: "+159 MiB", -3 * MiB: "-3 MiB", 0: "0 B"})
}

func TestRate(t *testing.T) {
	expect(t, Rate, map[float64]string{
		0: "0 B/min", 1.6 * GiB / 60: "1.6 GiB/min", -MiB: "-60 MiB/min", 2 * GiB: "2 GiB/s",
		10 * KiB: "35 MiB/h", 100: "8.2 MiB/day", -1e-9: "0 B/day", math.NaN(): "?", math.Inf(1): "?",
	})
}

func TestDuration(t *testing.T) {
	expect(t, Duration, map[float64]string{
		0: "0 s", 0.012: "12 ms", 0.4: "0.4 s", 9.97: "10 s", 14.2: "14 s", 60: "1 min", 90: "90 s",
		300: "5 min", 3590: "1 h", 7800: "2 h 10 min", 7199: "2 h", 30*hour + 600: "30 h",
		2*day - 1: "2 days", 3 * day: "3 days", 4100 * day: "4,100 days", -14: "-14 s", math.Inf(1): "?",
	})
}

func TestCount(t *testing.T) {
	expect(t, Count, map[int64]string{0: "0", 999: "999", 4100: "4,100", -123: "-123", -1234567: "-1,234,567"})
}

func TestPlural(t *testing.T) {
	processes := func(n int) string { return Plural(n, "process", "processes") }
	expect(t, processes, map[int]string{0: "0 processes", 1: "1 process", 1200: "1,200 processes"})
}
