package holders

import (
	"slices"

	"whymem/internal/analysis/ledger"
)

// Tally adds up bytes by holder, and keeps one holding of each for the advice.
type Tally struct {
	bytes    map[string]float64
	examples map[string]ledger.Holding
}

// NewTally returns an empty one.
func NewTally() *Tally {
	return &Tally{bytes: map[string]float64{}, examples: map[string]ledger.Holding{}}
}

// Add ignores a holder without a name.
func (t *Tally) Add(name string, holding ledger.Holding, bytes float64) {
	if name == "" {
		return
	}
	t.bytes[name] += bytes
	if holding.Bytes >= t.examples[name].Bytes {
		t.examples[name] = holding
	}
}

// Names lists the holders that matter, largest first.
func (t *Tally) Names() []string {
	names := ledger.Ranked(t.bytes)
	minor := func(name string) bool { return t.bytes[name] < SmallestShare*t.bytes[names[0]] }
	if at := slices.IndexFunc(names, minor); at >= 0 {
		names = names[:at]
	}
	return names[:min(len(names), MaxNamed)]
}

// Largest is a holding of the first holder, or the zero one.
func (t *Tally) Largest() ledger.Holding {
	if names := ledger.Ranked(t.bytes); len(names) > 0 {
		return t.examples[names[0]]
	}
	return ledger.Holding{}
}
