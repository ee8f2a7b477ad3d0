package holders

import (
	"slices"
	"testing"

	"whymem/internal/analysis/ledger"
	"whymem/internal/record"
)

func TestTheVariableThatHoldsTheMostLeads(t *testing.T) {
	tally := NewTally()
	for _, path := range []struct {
		variable, name string
		bytes          float64
	}{{"model", "model -> context", 40}, {"registry", "registry -> graph", 38}, {"registry", "registry -> operation", 32}} {
		links := []record.Link{{Kind: record.ModuleLink, Label: "app"}, {Edge: path.variable}}
		tally.Add(path.name, ledger.Holding{Held: record.Held{Reach: record.Rooted}, Path: links}, path.bytes)
	}
	if got := tally.Names(); !slices.Equal(got, []string{"registry -> graph", "model -> context", "registry -> operation"}) {
		t.Errorf("got %q", got)
	}
}
