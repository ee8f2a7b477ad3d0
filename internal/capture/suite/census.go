package suite

import (
	"time"

	"whymem/internal/analysis/trend"
	"whymem/internal/capture/probeipc"
	"whymem/internal/record"
)

const (
	// The censuses between a process's tests may take this long, plus this share of the run. One before the last test is extra.
	censusAllowance = 2 * time.Second
	censusShare     = 0.02
	// A process takes up a request at once, unless its main thread cannot serve one.
	censusPatience = 3 * time.Second
)

// census is a runner's plan of them.
type census struct {
	// moment is that of the one under way, or "".
	moment  record.Moment
	askedAt time.Time
	spent   time.Duration
	// perByte is the time that the last one took, over the process's anonymous memory.
	perByte float64
	// serial is the newest block that any has seen.
	serial uint32
}

// leftByTests sums what the spans of tests have left, apart from imports: what a census has seen, and the rest.
func (r *Runner) leftByTests(resolvesImports bool) (seen, unseen int64) {
	for i := range r.blocks {
		b := &r.blocks[i]
		at := r.spans.of(b)
		switch {
		case at < 0 || r.spans.list[at].IsFixture():
		case resolvesImports && r.tracker.heap.Stacks.InLibraryImport(r.process.Stack(b.Stack)):
		case b.Serial <= r.census.serial:
			seen += int64(b.Weight)
		default:
			unseen += int64(b.Weight)
		}
	}
	return seen, unseen
}

// planCensus asks for one before a teardown may free what has piled up, and otherwise whenever that has doubled, in
// case the process does not live to the end.
func (r *Runner) planCensus(endsScope, isLast bool) bool {
	tearsDown := endsScope && len(r.fixtures) > 0
	budget := censusAllowance + time.Duration(censusShare*float64(r.now().Sub(r.tracker.heap.Tree.Started)))
	if !tearsDown {
		budget /= 2 // the rest is for those that cannot be put off
	}
	expected := time.Duration(r.census.perByte * float64(r.process.Status.Anon))
	if (r.census.spent+expected > budget && (!tearsDown || !isLast)) || (!tearsDown && !r.hasChanged) {
		return false
	}
	isDue := func(seen, unseen int64) bool {
		return unseen >= max(trend.SmallestFinding, seen) || tearsDown && unseen >= trend.SmallestSite
	}
	// Naming stacks is the costly part, and the first sum seldom calls for it.
	_, unseen := r.leftByTests(false)
	return isDue(0, unseen) && isDue(r.leftByTests(true)) && r.request(record.BetweenTests)
}

func (r *Runner) planLastCensus() bool {
	var left int64
	for i := range r.blocks {
		if r.spans.of(&r.blocks[i]) >= 0 {
			left += int64(r.blocks[i].Weight)
		}
	}
	if left >= trend.Noise && r.request(record.AfterTests) {
		return true
	}
	r.write(record.SuiteLine{Kept: r.kept(record.AfterTests, nil)})
	return false
}

func (r *Runner) request(moment record.Moment) bool {
	reader, began := r.tracker.heap, r.now()
	r.tracker.sample()
	reader.RequestCensus(r.process)
	if !reader.AwaitsCensus(r.process) {
		return false
	}
	r.census.moment, r.census.askedAt, r.census.serial = moment, began, r.spans.list[len(r.spans.list)-1].after
	return true
}

// FollowCensus records the census that was asked for once it is over, and reports whether the process must wait on.
func (r *Runner) FollowCensus(isAwaited bool) bool {
	c, table := &r.census, r.table
	if c.moment == "" {
		return false
	}
	waited := r.now().Sub(c.askedAt)
	if isAwaited && (table.CensusBegun() || waited < censusPatience) {
		return true
	}
	var found *results
	if !isAwaited && table.CensusServed() && table.Header.Census.Status <= probeipc.PythonOnly {
		found = r.readResults()
	}
	if found != nil || c.moment == record.AfterTests {
		r.write(record.SuiteLine{Kept: r.kept(c.moment, found)})
	}
	c.moment, c.spent, c.perByte = "", c.spent+waited, float64(waited)/float64(max(r.process.Status.Anon, 1))
	r.peak.began = r.now()
	return false
}
