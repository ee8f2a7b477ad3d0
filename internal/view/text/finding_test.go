package text

import (
	"slices"
	"testing"

	"whymem/internal/analysis/report"
	"whymem/internal/units"
)

func TestASecondHolderIsShownIfItIsALeakOfItsOwn(t *testing.T) {
	const largest = "logits -> list[9] -> Tensor"
	for _, test := range []struct {
		path string
		mib  int64
		want []string
	}{
		{"total -> Tensor", 150, []string{largest, "and 150 MiB by total -> Tensor"}},
		{"total -> Tensor", 50, []string{largest}},
		{"logits -> list[9] -> dict[2]", 150, []string{largest}},
	} {
		finding := report.Finding{Bytes: (800 + test.mib) * units.MiB, Holders: []string{largest, test.path}, Holdings: []report.Holding{
			{Path: largest, Bytes: 800 * units.MiB}, {Path: test.path, Bytes: test.mib * units.MiB},
		}}
		if got := heldLines(finding, detail{evidence: 1}); !slices.Equal(got, test.want) {
			t.Errorf("got %q, want %q", got, test.want)
		}
	}
}
