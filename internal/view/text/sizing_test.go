package text

import (
	"strings"
	"testing"

	"whymem/internal/analysis/sizing"
	"whymem/internal/units"
)

func TestSizingNamesGPUsAndKeepsTheJobsTextAsText(t *testing.T) {
	gpu := sizing.GPU{Name: "cuda:0", PeakBytes: new(int64(3 * units.GiB)), TotalBytes: new(int64(16 * units.GiB))}
	run := sizing.Run{Name: "a\x1b[2J.wm", Seconds: 60, Ranks: 1, Unfinished: "has not ended", GPUs: []sizing.GPU{gpu}}
	printed := Sizing(sizing.Size([]sizing.Run{run}, sizing.Question{}), Style{})
	if !strings.Contains(printed, "GPU cuda:0: a peak of 3 GiB of 16 GiB") || !strings.Contains(printed, "at least") ||
		strings.Contains(printed, "\x1b") {
		t.Error(printed)
	}
}
