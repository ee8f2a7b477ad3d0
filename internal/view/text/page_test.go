package text

import (
	"strings"
	"testing"

	"whymem/internal/analysis/report"
)

func TestATableAlignsWideAndCombiningCharacters(t *testing.T) {
	got := Table([][]string{{"訓練", "a"}, {"e\u0301", "b"}, {"█", "c"}})
	if want := "訓練  a\ne\u0301     b\n█     c\n"; got != want {
		t.Errorf("got:\n%swant:\n%s", got, want)
	}
}

func TestAnExplanationIsWrappedAnew(t *testing.T) {
	if got := Explanation(report.Cause{Means: "one\ntwo"}, Style{}); !strings.Contains(got, "\none two\n") {
		t.Error(got)
	}
}
