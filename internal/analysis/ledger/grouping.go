package ledger

import (
	"cmp"
	"fmt"
	"slices"
)

// Ranked returns a map's keys, largest value first.
func Ranked[K comparable](weights map[K]float64) []K {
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

// Grouped splits accounts by a key, keeping their order.
func Grouped[K comparable](accounts []*Account, keyOf func(*Account) K) [][]*Account {
	var groups [][]*Account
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

// Holder names the file of an account, or the pattern of its files.
func (a *Account) Holder() string {
	if a.Files > 1 {
		return a.Name
	}
	return a.Path
}

// CoarsestInterval is the largest sampling interval of any process's heap, in bytes.
func (l *Ledger) CoarsestInterval() (interval int64) {
	for _, member := range l.Members {
		interval = max(interval, member.Interval)
	}
	return interval
}
