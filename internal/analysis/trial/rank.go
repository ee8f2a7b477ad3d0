package trial

import (
	"cmp"
	"math"
	"slices"
)

const (
	// Winners are equally good if what they remove differs by less than this share of the problem.
	sameRemoval = 0.1
	// Times within this factor are the same: runs of one job differ by as much.
	sameTime = 1.1
	// A winner that takes this many times as long as another is not worth a somewhat lower peak.
	costlyTime = 1.25
)

func compareAll(trials []Trial) []comparison {
	all := []comparison{{Trial: trials[0], outcome: Untreated, timeRatio: 1}}
	for _, treated := range trials[1:] {
		all = append(all, compare(trials[0], treated))
	}
	return all
}

func filter[T any](all []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(all), func(item T) bool { return !keep(item) })
}

// bestRemedy is the remedy or combination to recommend.
func bestRemedy(all []comparison) (comparison, bool) {
	outcomes := []Outcome{Works, Partial}
	if untreated := all[0]; !untreated.hasProblem() && len(untreated.Runs[0].Suggestions) > 0 {
		outcomes = append(outcomes, Lower) // which is all that a healthy job can gain
	}
	return best(filter(all, func(c comparison) bool { return c.Variant == "" }), outcomes...)
}

// bestVariant counts one that is merely lower too, since the variants of a healthy job can be no more than that.
func bestVariant(all []comparison) (comparison, bool) {
	return best(filter(all, func(c comparison) bool { return c.Variant != "" }), Works, Partial, Lower)
}

// best takes the first of the outcomes that any trial has. Of those that are about as low as the lowest and about as
// fast as the fastest, it chooses the simplest, and then the one with the most runs.
func best(all []comparison, outcomes ...Outcome) (comparison, bool) {
	for _, outcome := range outcomes {
		candidates := filter(all, func(c comparison) bool { return c.outcome == outcome })
		if len(candidates) == 0 {
			continue
		}
		if outcome == Works {
			candidates = fastest(candidates, costlyTime)
		}
		return slices.MinFunc(fastest(withoutRedundant(lowest(candidates)), sameTime), func(a, b comparison) int {
			return cmp.Or(cmp.Compare(len(a.Remedies), len(b.Remedies)), cmp.Compare(len(b.Runs), len(a.Runs)))
		}), true
	}
	return comparison{}, false
}

func lowest(candidates []comparison) []comparison {
	leader := slices.MinFunc(candidates, func(a, b comparison) int {
		return cmp.Or(cmp.Compare(b.removed, a.removed), cmp.Compare(a.figure(peak).median(), b.figure(peak).median()))
	})
	return filter(candidates, func(c comparison) bool {
		isClose := c.outcome != Lower && leader.removed-c.removed <= sameRemoval
		isBeatenIn := func(of func(Run) float64) bool { return isBelow(leader.figure(of), c.figure(of), false) }
		isBeaten := isBeatenIn(peak) || isBeatenIn(summedRSS) || isBelowOnGPU(leader.Trial, c.Trial, false)
		return isClose || !isBeaten
	})
}

// withoutRedundant drops a combination if a part of it does as well. That it was a little faster too is chance.
func withoutRedundant(candidates []comparison) []comparison {
	return filter(candidates, func(whole comparison) bool {
		return !slices.ContainsFunc(candidates, func(part comparison) bool {
			isMissing := func(id string) bool { return !slices.Contains(whole.Remedies, id) }
			return len(part.Remedies) < len(whole.Remedies) && !slices.ContainsFunc(part.Remedies, isMissing)
		})
	})
}

// fastest keeps those whose time is unknown.
func fastest(candidates []comparison, factor float64) []comparison {
	minRatio := math.Inf(1)
	for _, c := range candidates {
		if c.timeRatio > 0 {
			minRatio = min(minRatio, c.timeRatio)
		}
	}
	return filter(candidates, func(c comparison) bool { return c.timeRatio <= factor*minRatio })
}
