package collect

import (
	"slices"
	"strings"

	"whymem/internal/capture/probeipc"
)

func (c *Collector) jobBoard() *probeipc.Board {
	if c.board == nil {
		c.board = probeipc.NewBoard()
	}
	return c.board
}

// Environment returns environ with what lets the job's processes share one bound on mapped pages, and hear Relieve
// and BoundMapped from their first instruction on. Start the job with its result whenever Options.Remedies is set,
// and call BoundMapped first if the job is to start under a bound. Without remedies it returns environ.
func (c *Collector) Environment(environ []string) []string {
	if !c.Remedies.NeedsProbe() && !c.Remedies.HasRelief() {
		return environ
	}
	variable := c.jobBoard().Variable()
	name, _, _ := strings.Cut(variable, "=")
	isOuter := func(entry string) bool { return strings.HasPrefix(entry, name+"=") }
	return append(slices.DeleteFunc(slices.Clone(environ), isOuter), variable)
}

// Relieve asks every process for a trim at once, and for a full collection and another trim when it next allocates.
// Each paces these itself, so asking often costs little. It needs Set.WithRelief.
func (c *Collector) Relieve() { c.jobBoard().RequestRelief() }

// BoundMapped bounds the job's summed resident pages of mapped data files; 0 lifts the bound. It needs
// Set.WithRelief, and may be called before the job starts.
func (c *Collector) BoundMapped(bytes int64) { c.jobBoard().BoundMapped(bytes) }
