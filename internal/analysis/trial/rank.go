package trial

import (
	"cmp"
	"math"
	"slices"
)

const (
	// Winners are equally good if what they remove differs by less than this share of the problem.
	sameCut = 0.1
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

func only(all []comparison, keep func(comparison) bool) []comparison {
	return slices.DeleteFunc(slices.Clone(all), func(c comparison) bool { return !keep(c) })
}

// bestRemedy is the remedy or combination to recommend.
func bestRemedy(all []comparison) (comparison, bool) {
	outcomes := []Outcome{Works, Partial}
	if untreated := all[0]; !untreated.isSick() && len(untreated.Runs[0].Suggestions) > 0 {
		outcomes = append(outcomes, Lower) // which is all that a healthy job can gain
	}
	return best(only(all, func(c comparison) bool { return c.Variant == "" }), outcomes...)
}

// bestVariant counts one that is merely lower too, since the variants of a healthy job can be no more than that.
func bestVariant(all []comparison) (comparison, bool) {
	return best(only(all, func(c comparison) bool { return c.Variant != "" }), Works, Partial, Lower)
}

// best takes the first of the outcomes that any trial has. Of those that are about as low as the lowest and about as
// fast as the fastest, it chooses the simplest, and then the one that is best known.
func best(all []comparison, outcomes ...Outcome) (comparison, bool) {
	for _, outcome := range outcomes {
		field := only(all, func(c comparison) bool { return c.outcome == outcome })
		if len(field) == 0 {
			continue
		}
		if outcome == Works {
			field = fastest(field, costlyTime)
		}
		return slices.MinFunc(fastest(leanest(lowest(field)), sameTime), func(a, b comparison) int {
			return cmp.Or(cmp.Compare(len(a.Remedies), len(b.Remedies)), cmp.Compare(len(b.Runs), len(a.Runs)))
		}), true
	}
	return comparison{}, false
}

func lowest(field []comparison) []comparison {
	leader := slices.MinFunc(field, func(a, b comparison) int {
		return cmp.Or(cmp.Compare(b.cut, a.cut), cmp.Compare(a.figure(peak).median(), b.figure(peak).median()))
	})
	return only(field, func(c comparison) bool {
		isClose := c.outcome != Lower && leader.cut-c.cut <= sameCut
		isBeatenIn := func(of func(Run) float64) bool { return isBelow(leader.figure(of), c.figure(of), false) }
		isBeaten := isBeatenIn(peak) || isBeatenIn(summedRSS) || isBelowOnGPU(leader.Trial, c.Trial, false)
		return isClose || !isBeaten
	})
}

// leanest drops a combination if a part of it does as well. That it was a little faster too is chance.
func leanest(field []comparison) []comparison {
	return only(field, func(whole comparison) bool {
		return !slices.ContainsFunc(field, func(part comparison) bool {
			isForeign := func(id string) bool { return !slices.Contains(whole.Remedies, id) }
			return len(part.Remedies) < len(whole.Remedies) && !slices.ContainsFunc(part.Remedies, isForeign)
		})
	})
}

// fastest keeps those whose time is unknown.
func fastest(field []comparison, factor float64) []comparison {
	least := math.Inf(1)
	for _, c := range field {
		if c.timeRatio > 0 {
			least = min(least, c.timeRatio)
		}
	}
	return only(field, func(c comparison) bool { return c.timeRatio <= factor*least })
}
