package suite

import (
	"fmt"
	"slices"
	"testing"

	"whymem/internal/capture/probeipc"
	"whymem/internal/record"
)

func TestANodeIDSplitsAtItsCase(t *testing.T) {
	for id, want := range map[string]record.Span{
		"a.py::test":              {Name: "a.py::test"},
		"a.py::T::test[x::y-[1]]": {Name: "a.py::T::test", Case: "[x::y-[1]]"},
		"[old]/a.py::test[1]":     {Name: "[old]/a.py::test", Case: "[1]"},
	} {
		if got := testOf(id); got != want {
			t.Errorf("%s: got %+v", id, got)
		}
	}
}

func TestBlocksKeepTheirTestsWhileSpansArePruned(t *testing.T) {
	const tests, serialsEach = 20 * minPruned, 3
	var s spans
	blocks := []probeipc.Block{{Kind: probeipc.Malloc, Serial: 1}} // from before the first test
	for test := 1; test <= tests; test++ {
		s.prune(blocks)
		s.begin(record.Span{Name: fmt.Sprint(test)}, uint32(test*serialsEach), false)
		if test%500 == 0 {
			first := uint32(test*serialsEach + 1)
			blocks = append(blocks, probeipc.Block{Kind: probeipc.Malloc, Serial: first}, probeipc.Block{Kind: probeipc.Small, Serial: first + serialsEach - 1})
		}
	}
	if len(s.list) > minPruned+1 || s.of(&blocks[0]) >= 0 {
		t.Errorf("%d spans are left, and the first block is in %d", len(s.list), s.of(&blocks[0]))
	}
	for _, block := range blocks[1:] {
		if got, want := s.list[s.of(&block)].Name, fmt.Sprint((block.Serial-1)/serialsEach); got != want {
			t.Errorf("block %d is of test %s, not %s", block.Serial, want, got)
		}
	}
}

func TestAFallOfUnsampledObjectsIsFirstAFixturesThatWasTornDown(t *testing.T) {
	fixture, leaks, temporary := record.Span{Name: "rows", Scope: "module"}, record.Span{Name: "leaks"}, record.Span{Name: "temporary"}
	setUp := []record.Fixture{{Name: "rows", Scope: "module"}}
	var u unsampled
	for _, step := range []struct {
		ended    record.Span
		total    int64
		fixtures []record.Fixture
	}{
		{record.Span{}, 100_000, nil}, {fixture, 600_000, nil}, {leaks, 900_000, setUp}, {temporary, 1_100_000, setUp},
		{record.Span{Name: "collects"}, 900_000, setUp}, {record.Span{Name: "tears down"}, 400_000, nil},
		{record.Span{Name: "noise"}, 400_000 + smallestObjectChange - 1, nil},
	} {
		u.total = step.total
		u.follow(step.ended, nil, step.fixtures)
	}
	if !slices.Equal(u.rises, []rise{{leaks, 300_000}}) {
		t.Errorf("got %+v", u.rises)
	}
}
