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
func Grouped[T any, K comparable](items []T, keyOf func(T) K) [][]T {
	var groups [][]T
	places := map[K]int{}
	for _, item := range items {
		place, found := places[keyOf(item)]
		if !found {
			place, places[keyOf(item)] = len(groups), len(groups)
			groups = append(groups, nil)
		}
		groups[place] = append(groups[place], item)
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
