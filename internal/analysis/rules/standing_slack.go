package rules

import (
	"whymem/internal/analysis/engine"
	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/trend"
)

// Slack that does not grow is no finding, and is worth a note from this share of the job.
const standingSlackShare = 0.2

var (
	_ = register(engine.Rule{Stage: engine.Peaks, After: []*engine.Rule{spikeRule}, Run: noteStandingSlack})
	_ = register(engine.Rule{Stage: engine.Cells, After: []*engine.Rule{keptByCellsRule}, Run: noteSlackInKernel})
)

// noteStandingSlack points out freed memory that stands unused for most of the run.
func noteStandingSlack(p *engine.Pass) (result engine.Result) {
	level := p.Usual(p.Total)
	allocator, hint := "malloc", "--remedy trim, or MALLOC_MMAP_THRESHOLD_=131072, would give it back"
	for _, account := range p.Select(ledger.HeapSlack) {
		if account.Name != "glibc" {
			allocator, hint = account.Name, "or it is live C++ objects, which whymem cannot see under that allocator"
		}
	}
	for _, slack := range []struct {
		kind            ledger.Kind
		allocator, hint string
	}{
		{ledger.HeapSlack, allocator, hint},
		{ledger.ArenaSlack, "pymalloc", "a few surviving objects pin its arenas"},
	} {
		// The lower quartile, so that a working set which is freed and used again does not count.
		if standing := trend.Quantile(p.Times[p.First:], p.Sum(p.Unclaimed(slack.kind))[p.First:], 0.25); standing >= max(smallestSpike, standingSlackShare*level) {
			result.Note("%s of the job's %s is freed memory that %s keeps; %s", size(standing), size(level), slack.allocator, slack.hint)
		}
	}
	return result
}

func noteSlackInKernel(p *engine.Pass) (result engine.Result) {
	if slack := p.Sum(p.Select(ledger.HeapSlack, ledger.ArenaSlack))[p.Last]; slack >= max(smallestSpike, standingSlackShare*p.Total[p.Last]) {
		result.Note("%s is freed memory that the allocators keep, and that later cells can use again", size(slack))
	}
	return result
}
