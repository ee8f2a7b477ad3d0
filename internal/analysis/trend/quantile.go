package trend

import (
	"cmp"
	"slices"
)

// Median is the middle of values, or the upper of the two there. It is not for samples, which thin out as a run goes on.
func Median(values []float64) float64 {
	if len(values) == 0 {
		return 0
	}
	return slices.Sorted(slices.Values(values))[len(values)/2]
}

// Usual is the level that a series is at or under for half of the time.
func Usual(times, values []float64) float64 { return Quantile(times, values, 0.5) }

// Quantile is the level that a series is under for a share of the time. Each sample stands for half of the gap on each side.
func Quantile(times, values []float64, share float64) float64 {
	if len(values) == 0 {
		return 0
	}
	order, last := make([]int, len(values)), len(values)-1
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Compare(values[a], values[b]) })
	left := share * (times[last] - times[0])
	for _, i := range order {
		if left -= (times[min(i+1, last)] - times[max(i-1, 0)]) / 2; left < 0 {
			return values[i]
		}
	}
	return values[order[last]]
}
