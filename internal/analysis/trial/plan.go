package trial

import (
	"cmp"
	"slices"

	"whymem/internal/analysis/report"
)

const (
	// maxCombinations bounds the search, since each one costs a run of the job.
	maxCombinations = 3
	// A remedy that removes this share of the problem leaves too little for a second one to be worth a run.
	completeShare = 0.9
)

// followUps are remedies that help only after another: what a collection frees stays in the heap until it is trimmed.
var followUps = map[string]string{"gc": "trim"}

// Plan is what to try, and how often.
type Plan struct {
	// Runs is how often the untreated job and the best are run.
	Runs     int
	Variants []Treatment
	// CanApply tells whether some remedies can be used here, and together.
	CanApply func(ids []string) bool
}

// Next returns the treatment to run now: the job as it is; each remedy that fits, and each variant; combinations;
// and then the untreated job and the best in turn, so that a machine whose load changes is fair to both.
func (p Plan) Next(trials []Trial) (Treatment, bool) {
	if len(trials) == 0 {
		return Treatment{}, true
	}
	if trials[0].has(Failed) {
		return Treatment{}, false
	}
	if untried := p.untried(trials); len(untried) > 0 {
		return untried[0], true
	}
	all := compareAll(trials)
	if combination, found := p.combination(all); found {
		return combination, true
	}
	due := p.repeats(all)
	if len(due) == 0 {
		return Treatment{}, false
	}
	return slices.MinFunc(due, func(a, b Trial) int { return cmp.Compare(len(a.Runs), len(b.Runs)) }).Treatment, true
}

// Left estimates how many runs are to come. It supposes that a remedy will win.
func (p Plan) Left(trials []Trial) int {
	if _, goesOn := p.Next(trials); !goesOn {
		return 0
	}
	if untried := p.untried(trials); len(untried) > 0 {
		repeated := min(len(p.singles(trials[0])), 1) + min(len(p.Variants), 1)
		if canRepeat(trials[0]) {
			repeated++
		}
		return len(untried) + repeated*(p.Runs-1)
	}
	all, left := compareAll(trials), 0
	if _, found := p.combination(all); found {
		left++
	}
	for _, due := range p.repeats(all) {
		left += p.Runs - len(due.Runs)
	}
	return left
}

func (p Plan) singles(untreated Trial) (singles []Treatment) {
	for _, id := range untreated.fitting() {
		if p.CanApply([]string{id}) {
			singles = append(singles, Treatment{Remedies: []string{id}})
		}
	}
	return singles
}

func (p Plan) untried(trials []Trial) []Treatment {
	return slices.DeleteFunc(append(p.singles(trials[0]), p.Variants...), func(t Treatment) bool { return indexOf(trials, t) >= 0 })
}

// combination returns the next set of remedies that could do better than the best so far.
func (p Plan) combination(all []comparison) (Treatment, bool) {
	leader, found := bestRemedy(all)
	tried := filter(all, func(c comparison) bool { return len(c.Remedies) > 1 })
	if found && leader.removed >= completeShare && !leader.hasProblem() || len(tried) >= maxCombinations {
		return Treatment{}, false
	}
	for _, ids := range p.combinations(all) {
		next := Treatment{Remedies: ids}
		if len(ids) > 1 && p.CanApply(ids) && !slices.ContainsFunc(tried, func(c comparison) bool { return c.equals(next) }) {
			return next, true
		}
	}
	return Treatment{}, false
}

// combinations are the best remedy for each cause, together; and each remedy with one for what it left behind.
func (p Plan) combinations(all []comparison) [][]string {
	usable := filter(all, func(c comparison) bool { return len(c.Remedies) > 0 && c.outcome != Fails && c.outcome != Worse })
	slices.SortStableFunc(usable, func(a, b comparison) int { return cmp.Compare(b.removed, a.removed) })
	with := func(ids []string, findings []report.Finding) []string {
		ids = slices.Clone(ids)
		for _, finding := range findings {
			if fitting := report.RemedyIDs(finding); !sharesAny(ids, fitting) {
				ids = append(ids, p.choose(fitting, ids, all)...)
			}
		}
		return ids
	}
	combinations := [][]string{with(nil, all[0].findings())}
	for _, c := range usable {
		for _, id := range c.Remedies {
			if followUp := followUps[id]; followUp != "" && !slices.Contains(c.Remedies, followUp) {
				combinations = append(combinations, append(slices.Clone(c.Remedies), followUp))
			}
		}
		if c.outcome != Same {
			combinations = append(combinations, with(c.Remedies, c.findings()))
		}
	}
	return combinations
}

// choose returns at most one of a finding's remedies to add to others: the one that did best alone, or else the first
// that did no harm.
func (p Plan) choose(fitting, others []string, all []comparison) []string {
	var candidates []comparison
	for _, id := range fitting {
		alone := comparison{Trial: Trial{Treatment: Treatment{Remedies: []string{id}}}, outcome: Same}
		if tried := filter(all, func(c comparison) bool { return c.equals(alone.Treatment) }); len(tried) > 0 {
			alone = tried[0]
		}
		// Running out of memory says nothing against it: that may have been for the other cause.
		if alone.outcome != Worse && !alone.has(Failed) && p.CanApply(append(slices.Clone(others), id)) {
			candidates = append(candidates, alone)
		}
	}
	if chosen, found := best(candidates, Works, Partial, Lower); found {
		return chosen.Remedies
	}
	if len(candidates) > 0 {
		return candidates[0].Remedies
	}
	return nil
}

// repeats are the trials that need more runs. With nothing to compare it with, the untreated job is not one.
func (p Plan) repeats(all []comparison) (due []Trial) {
	// A remedy's failure is its own only if the job can be run a second time at all.
	needsSpread := func(c comparison) bool { return c.outcome != Fails || c.Variant == "" && c.has(Failed) }
	if canRepeat(all[0].Trial) && slices.ContainsFunc(all[1:], needsSpread) {
		due = append(due, all[0].Trial)
	}
	if leader, found := bestRemedy(all); found {
		due = append(due, leader.Trial)
	}
	if leader, found := bestVariant(all); found {
		due = append(due, leader.Trial)
	}
	return slices.DeleteFunc(due, func(t Trial) bool { return len(t.Runs) >= p.Runs })
}

// canRepeat is false once the job has run its machine or container out of memory, which can harm whatever else runs there.
func canRepeat(untreated Trial) bool {
	return !slices.ContainsFunc(untreated.Runs, func(run Run) bool { return run.IsUnguarded })
}
