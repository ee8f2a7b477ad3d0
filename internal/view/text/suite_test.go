package text

import (
	"strings"
	"testing"

	"whymem/internal/analysis/report"
)

func TestAnUnfinishedSuiteIsNotCalledClean(t *testing.T) {
	got := Suite(&report.Suite{Tests: 368, Processes: 2, Unfinished: []string{""}}, "tests.wm", false, Style{})
	if !strings.Contains(got, "a leak cannot be ruled out") || !strings.Contains(got, "cut off") || strings.Contains(got, "no leak") {
		t.Errorf("got:\n%s", got)
	}
}
