package holders

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/report"
	"whymem/internal/record"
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

// objects counts those at the end of a holder's path, if each is one block or owns one. Otherwise it is 0. It goes by
// the largest holding alone: one sample of an array's tiny block of dimensions stands for thousands.
func (t *Tally) objects(name string) int64 {
	holding := t.examples[name]
	if len(holding.Path) == 0 || holding.Hops > 1 {
		return 0
	}
	return int64(math.Round(float64(holding.Blocks) * t.bytes[name] / max(float64(holding.Bytes), 1)))
}

// Prefer drops the other holders, if any of those that matter is preferred.
func (t *Tally) Prefer(isPreferred func(ledger.Holding) bool) {
	if slices.ContainsFunc(t.Names(), func(name string) bool { return isPreferred(t.examples[name]) }) {
		maps.DeleteFunc(t.bytes, func(name string, _ float64) bool { return !isPreferred(t.examples[name]) })
	}
}

// Holdings is Names, with figures.
func (t *Tally) Holdings() (holdings []report.Holding) {
	for _, name := range t.Names() {
		holdings = append(holdings, report.Holding{Path: name, Bytes: int64(t.bytes[name]), Objects: t.objects(name)})
	}
	return holdings
}

// variableOf is the same for all paths that begin at one variable.
func (t *Tally) variableOf(name string) string {
	if holding := t.examples[name]; holding.Reach == record.Rooted && len(holding.Path) > 1 && holding.Path[1].Edge != "" {
		return holding.Path[0].Label + " " + holding.Path[1].Edge
	}
	return name
}

// Names lists the holders that matter, largest first. One variable may hold its memory by many paths, so the largest
// path of the variable with the most leads.
func (t *Tally) Names() []string {
	names, byVariable := ledger.Ranked(t.bytes), map[string]float64{}
	for _, name := range names {
		byVariable[t.variableOf(name)] += t.bytes[name]
	}
	minor := func(name string) bool { return t.bytes[name] < SmallestShare*t.bytes[names[0]] }
	if at := slices.IndexFunc(names, minor); at >= 0 {
		names = names[:at]
	}
	if len(names) > 0 {
		first := slices.MaxFunc(names, func(a, b string) int { return cmp.Compare(byVariable[t.variableOf(a)], byVariable[t.variableOf(b)]) })
		names = slices.Insert(slices.DeleteFunc(names, func(name string) bool { return name == first }), 0, first)
	}
	return names[:min(len(names), MaxNamed)]
}

// Largest is a holding of the first holder, or the zero one.
func (t *Tally) Largest() ledger.Holding {
	if names := t.Names(); len(names) > 0 {
		return t.examples[names[0]]
	}
	return ledger.Holding{}
}
