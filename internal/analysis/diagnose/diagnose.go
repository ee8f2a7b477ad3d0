// Package diagnose says why a job's memory grew. It is a pure function of the recording, so a recording replays as
// a test, and an old one gains from new rules. Each cause has a file with its rule, its explanation and its advice.
package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/trend"
	"whymem/internal/record"
	"whymem/internal/units"
)

const (
	// Growth is a finding above this size and this share of the job's level. Less than that is within what
	// allocators and caches wander by, and could not be told from the sampling error.
	smallestFinding = 32 * units.MiB
	findingShare    = 0.05
	// After this many seconds, steady growth is no warm-up, and counts whatever its share.
	longRun = 300
	// With less time than this after start-up there are too few samples to tell a leak from a load.
	shortestJudged = 2.0
	// noise is what an account moves by with a few samples more or less.
	noise = 1 * units.MiB
	// A closer look at the end of a run takes this fraction of it, if that has so many samples.
	zoom, fewestZoomed = 8, 8
)

// Liveness is what the reader knows beyond the recording: whether whymem and the job still run.
type Liveness struct{ Recorder, Job bool }

// analysis is the state that the rules share.
type analysis struct {
	*ledger.Ledger
	report *Report
	death  death
	// first is the first sample after start-up, and last the last before teardown.
	first, last int
	// clock is the samples' times less our own pauses, in which a growing job would seem to have stopped.
	clock     []float64
	threshold float64
	// claimed holds the share of each account that a finding has taken, so that none is counted twice.
	claimed map[*ledger.Account]float64
	// released is live memory that was being freed bit by bit, and so pays for as much growth elsewhere.
	released float64
	growth   float64
	phases   map[string]float64
	// The holdings that are garbage, or in the frames of these threads, have findings of their own.
	garbageTaken  bool
	leakedThreads map[*ledger.Threads]bool
	// isStretch is set when the samples are of the same work, done again and again.
	isStretch bool
}

// rules run in this order: threads, processes and shared memory take their bytes before the heap's causes do.
var rules = []func(*analysis){
	(*analysis).findProcessLeaks, (*analysis).findThreadLeaks, (*analysis).findSharedMemory,
	(*analysis).findFileCache, (*analysis).findForkCopies, (*analysis).findGarbage, (*analysis).findRetained,
	(*analysis).findSlack, (*analysis).findUnexplained,
}

// Diagnose returns the report of a recording.
func Diagnose(recording *record.Recording, liveness Liveness) *Report {
	l := ledger.Build(recording)
	job, death := describeJob(l, liveness)
	job.OutOfMemory, job.Ending, job.Victim = death.ofMemory, death.sentence, death.victim
	if len(l.Cells) > 0 && len(l.Times) > 0 {
		return diagnoseNotebook(l, job, death)
	}
	a := analyse(l, death, startupEnd(l), len(l.Times)).orBeforeRelief()
	// A blow-up at the end of a long run is one step to the whole run, and growth to a closer look.
	for span := recording.Duration() / zoom; death.ofMemory && len(a.report.Findings) == 0; span /= zoom {
		first := l.Index(recording.Duration() - span)
		if first <= a.first || len(l.Times)-first < fewestZoomed {
			break
		}
		if closer := analyse(l, death, first, len(l.Times)); len(closer.report.Findings) > 0 {
			a = closer
		} else if span < 1 {
			break
		}
	}
	a.report.Job = job
	return a.finish()
}

func (a *analysis) finish() *Report {
	a.conclude()
	a.noteLimits()
	a.report.course = sync.OnceValue(a.describeCourse)
	return a.report
}

// analyse judges the samples from first on, up to last or to teardown.
func analyse(l *ledger.Ledger, death death, first, last int) *analysis {
	a := newAnalysis(l, death, first)
	a.last = min(a.last, last)
	if a.canJudge() {
		a.applyRules()
	}
	return a
}

func newAnalysis(l *ledger.Ledger, death death, first int) *analysis {
	a := &analysis{
		Ledger: l, death: death, first: first, claimed: map[*ledger.Account]float64{}, phases: map[string]float64{},
		leakedThreads: map[*ledger.Threads]bool{},
		report:        &Report{Schema: Schema, Findings: []Finding{}, Notes: []string{}, Warnings: []string{}},
	}
	a.clock = withoutPauses(l, l.Times)
	a.last = a.teardownStart()
	a.threshold = max(smallestFinding, findingShare*trend.Median(l.Total[first:]))
	return a
}

func (a *analysis) applyRules() {
	for _, rule := range rules {
		rule(a)
	}
}

func (a *analysis) judgedSeconds() float64 {
	if len(a.Times) == 0 {
		return 0
	}
	return a.Times[len(a.Times)-1] - a.Times[a.first]
}

// canJudge is true of any job that died for memory, however briefly it ran.
func (a *analysis) canJudge() bool {
	return a.judgedSeconds() >= shortestJudged || (a.death.ofMemory && len(a.Times) > 0)
}

func (a *analysis) trendOf(series ledger.Series) trend.Trend {
	return a.trendWithin(series, noise)
}

func (a *analysis) trendWithin(series ledger.Series, noise float64) trend.Trend {
	end := min(a.last+1, len(a.Times)) // there may be no sample
	return trend.Of(a.clock[:end], series[:end], a.first, noise)
}

// isLarge reports whether growth is enough for a finding.
func (a *analysis) isLarge(growth float64, steady bool) bool {
	return growth >= a.threshold || (steady && growth >= smallestFinding && a.judgedSeconds() >= longRun)
}

// unclaimed returns the accounts of some kinds that no finding has taken whole.
func (a *analysis) unclaimed(kinds ...ledger.Kind) []*ledger.Account {
	return slices.DeleteFunc(a.Select(kinds...), func(account *ledger.Account) bool { return a.claimed[account] >= 1 })
}

func (a *analysis) sumUnclaimed(accounts []*ledger.Account) ledger.Series {
	sum := a.NewSeries()
	for _, account := range accounts {
		sum.AddScaled(account.Bytes, max(1-a.claimed[account], 0))
	}
	return sum
}

func (a *analysis) claim(accounts []*ledger.Account) {
	for _, account := range accounts {
		a.claimed[account] = 1
	}
}

func (a *analysis) add(finding Finding) {
	a.report.Findings = append(a.report.Findings, withLists(finding))
}

func withLists(finding Finding) Finding {
	finding.Evidence, finding.Holders = orEmpty(finding.Evidence), orEmpty(finding.Holders)
	finding.Sites, finding.Remedies = orEmpty(finding.Sites), orEmpty(finding.Remedies)
	return finding
}

func (a *analysis) note(format string, arguments ...any) {
	a.report.Notes = append(a.report.Notes, fmt.Sprintf(format, arguments...))
}

// noteStopped tells of a large rise that is over, which is warm-up and no finding.
func (a *analysis) noteStopped(what string, t trend.Trend) {
	if !t.Ongoing && t.Growth >= a.threshold {
		a.note("%s rose by %s in the first %s, and then stopped", what, size(t.Growth), units.Duration(t.Settled))
	}
}

func orEmpty[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}

func size(bytes float64) string { return units.Bytes(int64(bytes)) }

func advice(format string, arguments ...any) Remedy {
	return Remedy{Text: fmt.Sprintf(format, arguments...)}
}

func remedy(id, text string) Remedy { return Remedy{ID: &id, Text: text} }

// ranked returns a map's keys, largest value first.
func ranked[K comparable](weights map[K]float64) []K {
	keys := make([]K, 0, len(weights))
	for key, weight := range weights {
		if weight > 0 {
			keys = append(keys, key)
		}
	}
	slices.SortFunc(keys, func(a, b K) int {
		if order := cmp.Compare(weights[b], weights[a]); order != 0 {
			return order
		}
		return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b))
	})
	return keys
}

// grouped splits accounts by a key, keeping their order.
func grouped[K comparable](accounts []*ledger.Account, keyOf func(*ledger.Account) K) [][]*ledger.Account {
	var groups [][]*ledger.Account
	places := map[K]int{}
	for _, account := range accounts {
		place, found := places[keyOf(account)]
		if !found {
			place, places[keyOf(account)] = len(groups), len(groups)
			groups = append(groups, nil)
		}
		groups[place] = append(groups[place], account)
	}
	return groups
}
