package record

import (
	"maps"
	"slices"
)

func (g *GPU) weight() int64 {
	return sumOfValues(g.Devices, Device.weight) + sumOfValues(g.Numberings, Numbering.weight) +
		sumOf(g.Samples, GPUSample.weight) + sumOf(g.Torch, TorchSample.weight)
}

// downsample keeps each kind of line within a budget, and each kind of reading within twice that.
func (g *GPU) downsample(budget int64, running map[int]bool) {
	g.downsampleReadings(2 * budget)
	g.downsampleTorch(2*budget, running)
	g.Contexts = bestThatFit(g.Contexts, budget, func(at int) float64 { return count(running[g.Contexts[at].Process]) })
	g.Failures = bestThatFit(g.Failures, budget, func(at int) float64 { return count(at == 0) })
	g.Survivors = bestThatFit(g.Survivors, budget, func(at int) float64 {
		return count(running[g.Survivors[at].Process], len(g.Survivors[at].Links) > 0)
	})
	g.Peaks = bestThatFit(g.Peaks, budget, func(at int) float64 { return count(running[g.Peaks[at].Process], g.Peaks[at].Refused > 0) })
	if sumOfValues(g.Numberings, Numbering.weight) > budget {
		used := g.processes()
		maps.DeleteFunc(g.Numberings, func(process int, _ Numbering) bool { return !used[process] && !running[process] })
	}
}

// processes has those that a line names.
func (g *GPU) processes() map[int]bool {
	named := map[int]bool{}
	for _, sample := range g.Samples {
		for _, device := range sample.Devices {
			for _, process := range device.Processes {
				named[process.Process] = true
			}
		}
	}
	for _, sample := range g.Torch {
		named[sample.Process] = true
	}
	for _, context := range g.Contexts {
		named[context.Process] = true
	}
	for _, failure := range g.Failures {
		named[failure.Process] = true
	}
	return named
}

// countThatFits is how many of some items may stay, if they weigh too much.
func countThatFits(items int, weight, budget int64) int {
	return int(int64(items) * (budget - budget/slackShare) / weight)
}

func (g *GPU) downsampleReadings(budget int64) {
	weight := sumOf(g.Samples, GPUSample.weight)
	if weight <= budget {
		return
	}
	levels := mapped(g.Samples, func(s GPUSample) float64 {
		return float64(sumOf(s.Devices, func(d DeviceUsage) int64 { return d.Used }))
	})
	times := mapped(g.Samples, func(s GPUSample) float64 { return s.Time })
	keep := choose(times, levels, max(countThatFits(len(g.Samples), weight, budget), minSamples))
	// Busy covers the time since the sample before, so a dropped sample passes it on to the next one that stays.
	worked := map[[3]int]bool{}
	for at, sample := range g.Samples {
		for _, device := range sample.Devices {
			for i, process := range device.Processes {
				key := [3]int{device.ID, process.Process, process.PID}
				worked[key] = worked[key] || process.Busy != nil && *process.Busy
				if worked[key] && keep[at] {
					device.Processes[i].Busy = new(true)
				}
			}
		}
		if keep[at] {
			clear(worked)
		}
	}
	g.Samples = only(g.Samples, keep)
}

// downsampleTorch shares the budget among the running processes, and the ended ones that were read last.
func (g *GPU) downsampleTorch(budget int64, running map[int]bool) {
	const maxEnded = 16
	weight := sumOf(g.Torch, TorchSample.weight)
	if weight <= budget {
		return
	}
	places, ended := map[int][]int{}, map[int]bool{}
	for at, sample := range slices.Backward(g.Torch) {
		if !running[sample.Process] && len(ended) < maxEnded {
			ended[sample.Process] = true
		}
		if running[sample.Process] || ended[sample.Process] {
			places[sample.Process] = append(places[sample.Process], at)
		}
	}
	keep := make([]bool, len(g.Torch))
	for _, own := range places {
		slices.Reverse(own)
		figure := func(of func(TorchUsage) int64) []float64 {
			return mapped(own, func(at int) float64 { return float64(sumOf(g.Torch[at].Devices, of)) })
		}
		times, maxCount := mapped(own, func(at int) float64 { return g.Torch[at].Time }), countThatFits(len(g.Torch), weight, budget)/len(places)
		chosen := choose(times, figure(func(u TorchUsage) int64 { return u.Allocated }), max(maxCount, minSamples))
		// The first to reach the last count of failures is the one at that failure.
		for _, figures := range [][]float64{
			figure(func(u TorchUsage) int64 { return u.Reserved }), figure(func(u TorchUsage) int64 { return u.Failures }),
		} {
			chosen[slices.Index(figures, slices.Max(figures))] = true
		}
		for i, at := range own {
			keep[at] = chosen[i]
		}
	}
	g.Torch = only(g.Torch, keep)
}
