package holders

import (
	"testing"

	"whymem/internal/record"
)

func TestPathsReadAsCode(t *testing.T) {
	type path = []record.Link
	main := record.Link{Kind: record.ModuleLink, Label: "__main__"}
	for want, links := range map[string]path{
		"trainer -> Trainer.history -> list[4,100] -> Tensor": {
			main, {Edge: "trainer", Type: "Trainer"}, {Kind: record.NamespaceLink, Type: "dict"},
			{Edge: "history", Type: "list", Length: 4100}, {Type: "Tensor"},
		},
		"rows (local of load) -> ndarray (a view)": {
			{Kind: record.FrameLink, Label: "main.<locals>.load"}, {Edge: "rows", Type: "numpy.ndarray", Kind: record.ViewLink, Length: 3},
		},
		"store.get -> get() -> its closure -> dict[2]": {
			{Kind: record.ModuleLink, Label: "store"}, {Edge: "get", Type: "function", Label: "make.<locals>.get"},
			{Edge: "__closure__", Type: "tuple", Length: 1}, {Type: "cell"}, {Type: "dict", Length: 2},
		},
		"a -> A -> ... -> D -> E.kept -> list[900] -> F -> ... -> I -> J": {
			main, {Edge: "a", Type: "A"}, {Type: "B"}, {Type: "C"}, {Type: "D"}, {Type: "E"}, {Edge: "kept", Type: "list", Length: 900},
			{Type: "F"}, {Type: "G"}, {Type: "H"}, {Type: "I"}, {Type: "J"},
		},
	} {
		if got := DescribePath(links); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}
