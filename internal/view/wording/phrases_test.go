package wording

import (
	"testing"

	"whymem/internal/analysis/report"
)

func TestCensusCostCountsTheUnfinished(t *testing.T) {
	for census, want := range map[report.Census]string{
		{Count: 1, PauseSeconds: 2}:                "1 census, 2 s in all",
		{Count: 3, PauseSeconds: 2, Unfinished: 1}: "3 censuses (1 unfinished), 2 s in all",
	} {
		if got := CensusCost(census); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
