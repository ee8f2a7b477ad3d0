package libraries

import (
	"testing"

	"whymem/internal/record"
)

func TestAnOptimizersStateLeadsOnlyToItsOwnStorage(t *testing.T) {
	state := []record.Link{{Edge: "state", Type: "collections.defaultdict"}, {Type: "dict"}, {Type: "Tensor"}}
	parameter := []record.Link{state[0], {Type: "Parameter"}}
	if IsBeyondOptimizerState(state, 3) || !IsBeyondOptimizerState(state, 4) {
		t.Error("a state's storage is three structures away, and nothing lies beyond it")
	}
	if IsBeyondOptimizerState(parameter, 5) {
		t.Error("a parameter that is a key of the state leads to its gradient")
	}
}
