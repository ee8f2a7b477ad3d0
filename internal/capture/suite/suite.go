// Package suite lays a test suite over the heaps of the processes that run it.
//
// The probe numbers its blocks in order. So one number at the start of each test says which test allocated any block
// that is still live, however short the test was, and needs no stack or sample for each test.
package suite

import (
	"slices"
	"strings"
	"time"

	"whymem/internal/capture/heap"
	"whymem/internal/capture/probeipc"
	"whymem/internal/record"
	"whymem/internal/scrub"
)

// longestCase bounds the name of a case, which pytest makes from its parameters.
const longestCase = 120

// Tracker follows all the runners of a job.
type Tracker struct {
	heap *heap.Reader
	// sample reads the whole job and writes a sample.
	sample  func()
	runners map[*heap.Process]*Runner
	// cases counts those of each test, and peaks holds the highest that were written.
	cases map[string]int
	peaks []int64
}

// New returns one that costs nothing until a process runs a test.
func New(reader *heap.Reader, sample func()) *Tracker {
	return &Tracker{heap: reader, sample: sample, runners: map[*heap.Process]*Runner{}, cases: map[string]int{}}
}

// Runner is a process that runs tests. It waits for each of the methods, so its main thread allocates nothing meanwhile.
type Runner struct {
	tracker *Tracker
	process *heap.Process
	// table outlasts the process's own, which is gone if it dies during a sample. Reading it then only fails.
	table *probeipc.Table

	// open holds the running test, and then any fixtures that are being set up or torn down within it.
	open     []record.Span
	spans    spans
	fixtures []record.Fixture
	// blocks are those at the last boundary for which it waited, when the table had counted so many changes.
	blocks     []probeipc.Block
	changes    uint64
	hasChanged bool // since the boundary before

	tests, elsewhere int
	peak             peak
	census           census
	log              log
	unsampled        unsampled
}

// Runner returns nil for a process that is not the job's, or has no table.
func (t *Tracker) Runner(pid int) *Runner {
	p := t.heap.ByPID(pid)
	if p == nil || p.Table == nil {
		return nil
	}
	if t.runners[p] == nil {
		t.runners[p] = &Runner{tracker: t, process: p, table: p.Table}
		t.runners[p].write(record.SuiteLine{})
	}
	return t.runners[p]
}

// Retire records what a process had kept if it has ended in the middle of its tests. Its table must still be open.
func (t *Tracker) Retire(p *heap.Process) {
	r := t.runners[p]
	delete(t.runners, p)
	if r == nil {
		return
	}
	r.catchUp()
	r.log.close()
	if len(r.open) == 0 {
		return
	}
	running := r.named(r.running())
	r.readPeak()
	if r.isHighPeak() {
		r.writePeak()
	}
	r.blocks = p.Blocks(r.blocks)
	r.spans.dropRunning()
	kept := r.kept(record.AtDeath, nil)
	kept.Running = &running
	r.write(record.SuiteLine{Kept: kept})
}

// BeginTest ends the test before it. With endsScope, shared fixtures will be torn down after this one, and with isLast
// all of them. It reports whether it has asked for a census.
func (r *Runner) BeginTest(nodeID string, endsScope, isLast bool) (awaitsCensus bool) {
	r.cross(func() { r.openTest(nodeID) })
	return r.planCensus(endsScope, isLast)
}

func (r *Runner) openTest(nodeID string) {
	test := testOf(nodeID)
	r.open = append(r.open[:0], test)
	r.tracker.cases[test.Name]++
	r.tests++
}

// NoteElsewhere counts a test whose body ran in another process.
func (r *Runner) NoteElsewhere() { r.elsewhere++ }

// BeginFixture begins the setup or the teardown of a fixture that tests share.
func (r *Runner) BeginFixture(fixture record.Fixture) {
	r.cross(func() { r.open = append(r.open, record.Span{Name: fixture.Name, Scope: fixture.Scope}) })
}

// EndFixture goes back to the span that was running before.
func (r *Runner) EndFixture(fixture record.Fixture, isSetUp bool) {
	if last := len(r.open) - 1; last >= 0 && r.open[last].IsFixture() {
		r.cross(func() { r.open = r.open[:last] })
	}
	r.fixtures = slices.DeleteFunc(r.fixtures, func(f record.Fixture) bool { return f.Name == fixture.Name && f.Scope == fixture.Scope })
	if isSetUp {
		r.fixtures = append(r.fixtures, fixture)
	}
}

// Finish ends the last test, once every fixture is torn down. It reports whether it has asked for a census.
func (r *Runner) Finish() (awaitsCensus bool) {
	r.cross(func() { r.open = nil })
	return r.planLastCensus()
}

// cross ends the running span, changes what is open, and begins a span of that.
func (r *Runner) cross(change func()) {
	table := r.table
	r.catchUp()
	r.log.empty()
	ended := r.running()
	if table.Refresh() == nil && ended.Name != "" {
		r.endPeak()
	}
	change()
	r.hasChanged = table.Header.Changes != r.changes
	if r.hasChanged {
		r.changes, r.blocks = table.Header.Changes, r.process.Blocks(r.blocks)
		r.spans.prune(r.blocks)
	}
	r.unsampled.follow(ended, r.blocks, r.fixtures)
	r.beginPeak()
	r.beginSpan(table.Header.Epoch, table.Header.Serial)
}

// beginSpan takes the table's counters as they were at the start of the running span.
func (r *Runner) beginSpan(epoch, serial uint32) {
	r.spans.begin(r.running(), serial, r.table.Header.Flags&probeipc.StacksFull != 0 || r.tracker.heap.Stacks.IsFull())
	r.peak.starts = append(r.peak.starts, start{span{r.running(), serial}, epoch})
}

// running has no name outside any test.
func (r *Runner) running() (span record.Span) {
	if len(r.open) > 0 {
		span = r.open[len(r.open)-1]
	}
	return span
}

// testOf splits "tests/test_io.py::test_read[csv]" at its case.
func testOf(nodeID string) record.Span {
	file := strings.Index(nodeID, "::") + 1
	at := strings.IndexByte(nodeID[file:], '[')
	if at < 0 {
		return record.Span{Name: nodeID}
	}
	return record.Span{Name: nodeID[:file+at], Case: nodeID[file+at:]}
}

// named prepares a span for the recording.
func (r *Runner) named(span record.Span) record.Span {
	span.Case = strings.ToValidUTF8(scrub.Clip(scrub.Source(span.Case), longestCase), "")
	if !span.IsFixture() {
		span.Cases = r.tracker.cases[span.Name]
	}
	return span
}

func (r *Runner) now() time.Time { return r.tracker.heap.Clock.Now() }

func (r *Runner) write(line record.SuiteLine) {
	if r.process.Ended { // Retire has had the last word
		return
	}
	line.Time, line.Process = r.now().Sub(r.tracker.heap.Tree.Started).Round(time.Millisecond).Seconds(), r.process.ID
	r.tracker.heap.Out.Add(record.Line{Suite: &line})
}
