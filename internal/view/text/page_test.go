package text

import "testing"

func TestATableAlignsWideAndCombiningCharacters(t *testing.T) {
	got := Table([][]string{{"訓練", "a"}, {"e\u0301", "b"}, {"█", "c"}})
	if want := "訓練  a\ne\u0301     b\n█     c\n"; got != want {
		t.Errorf("got:\n%swant:\n%s", got, want)
	}
}
