package record

import (
	"cmp"
	"math"
	"slices"
	"sort"
)

const (
	// This share of the points that stay are the newest, untouched: a death or a teardown is judged from those.
	recentShare = 5
	// Older points are cut into spans, and each keeps its first, its lowest and its highest.
	keptOfSpan = 3
	// Spans are even in time, as trends are judged, and for this share even in its logarithm, so that start-up stays.
	logShare = 0.4
	// The first of the OOM kills names the victim, unless it was another job's.
	maxKills = 4
)

// choose marks at most about so many points of a series, with its floor and its peaks among them.
func choose(times, levels []float64, maxCount int) []bool {
	keep := make([]bool, len(times))
	old := len(times) - max(maxCount/recentShare, 1)
	if len(times) <= maxCount {
		old = 0
	}
	for at := max(old, 0); at < len(times); at++ {
		keep[at] = true
	}
	if old <= 0 {
		return keep
	}
	spans, length := max((maxCount-maxCount/recentShare)/keptOfSpan, 1), max(times[old]-times[0], 1e-3)
	spanOf := func(at int) int {
		age := times[at] - times[0]
		return min(int(float64(spans)*((1-logShare)*age/length+logShare*math.Log1p(age)/math.Log1p(length))), spans-1)
	}
	for from, to := 0, 0; from < old; from = to {
		for span := spanOf(from); to < old && spanOf(to) == span; {
			to++
		}
		part := levels[from:to]
		keep[from], keep[from+slices.Index(part, slices.Min(part))], keep[from+slices.Index(part, slices.Max(part))] = true, true, true
	}
	return keep
}

func mapped[T any](list []T, figure func(T) float64) []float64 {
	figures := make([]float64, len(list))
	for at, item := range list {
		figures[at] = figure(item)
	}
	return figures
}

func (s Sample) sum(figure func(Usage) int64) float64 { return float64(sumOf(s.Processes, figure)) }

func (s Sample) burst() (largest float64) {
	for _, usage := range s.Processes {
		largest = max(largest, float64(usage.Burst))
	}
	return largest
}

// levels is near to the ledger's total at each sample, with the burst before it.
func (r *Recording) levels() []float64 {
	var inFiles float64
	files := map[int]int64{}
	return mapped(r.Samples, func(s Sample) float64 {
		for _, file := range s.Files {
			inFiles, files[file.ID] = inFiles+float64(file.Bytes-files[file.ID]), file.Bytes
		}
		return inFiles + s.burst() + s.sum(func(u Usage) int64 { return u.Anon + u.Swap - u.Inherited + u.Copied + u.Tables })
	})
}

// otherPeaks are the figures, besides the level, whose highest value a report gives.
var otherPeaks = []func(Sample) float64{
	func(s Sample) float64 {
		return s.burst() + s.sum(func(u Usage) int64 { return u.Anon + u.File + u.Shmem })
	},
	func(s Sample) float64 { return s.burst() + s.sum(func(u Usage) int64 { return u.Anon }) },
	func(s Sample) float64 { return float64(len(s.Processes)) },
	func(s Sample) float64 { return float64(s.Charged) },
	func(s Sample) float64 { return float64(s.ShmUsed) },
}

// sampleAt is the last sample at or before a time, or the first.
func (r *Recording) sampleAt(time float64) int {
	return max(sort.Search(len(r.Samples), func(i int) bool { return r.Samples[i].Time > time })-1, 0)
}

func (r *Recording) downsampleSamples(maxCount int) {
	levels := r.levels()
	// A cell needs the samples at both its ends, and cells may take half of all.
	r.downsampleCells(maxCount/4, levels)
	keep := choose(mapped(r.Samples, func(s Sample) float64 { return s.Time }), levels, maxCount-2*len(r.Cells))
	for _, cell := range r.Cells {
		keep[r.sampleAt(cell.From)], keep[r.sampleAt(cell.To)] = true, true
	}
	for _, figure := range otherPeaks {
		figures := mapped(r.Samples, figure)
		keep[slices.Index(figures, slices.Max(figures))] = true
	}
	for at, kills := 1, 0; at < len(keep) && kills < maxKills; at++ {
		if r.Samples[at].OOMKills > r.Samples[at-1].OOMKills {
			keep[at-1], keep[at], keep[min(at+1, len(keep)-1)], kills = true, true, true, kills+1
		}
	}
	r.Blames = kept(r.Blames, func(b Blame) bool { return b.Topic != BurstBlocks || keep[r.sampleAt(b.Time)] })
	r.keepSamples(keep)
}

// downsampleCells keeps the newest cells, and those of the others that moved the most memory.
func (r *Recording) downsampleCells(maxCount int, levels []float64) {
	if len(r.Cells) <= maxCount {
		return
	}
	order, moved := make([]int, len(r.Cells)), make([]float64, len(r.Cells))
	for at, cell := range r.Cells {
		first := r.sampleAt(cell.From)
		during := levels[first : max(r.sampleAt(cell.To), first)+1]
		order[at], moved[at] = at, slices.Max(during)-slices.Min(during)
		if at >= len(r.Cells)-max(maxCount/recentShare, 1) {
			moved[at] = math.Inf(1)
		}
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Or(cmp.Compare(moved[b], moved[a]), b-a) })
	keep := make([]bool, len(r.Cells))
	for _, at := range order[:maxCount] {
		keep[at] = true
	}
	r.Cells = only(r.Cells, keep)
}

// keepSamples merges the changes of each dropped sample into the next one that stays, so that its totals do not change.
func (r *Recording) keepSamples(keep []bool) {
	var samples []Sample
	var files []FileUsage
	heaps := map[int][]Amount{}
	for at, sample := range r.Samples {
		files = append(files, sample.Files...)
		if !keep[at] {
			for _, usage := range sample.Processes {
				heaps[usage.ID] = append(heaps[usage.ID], usage.Heap...)
			}
			continue
		}
		if at > 0 && !keep[at-1] {
			sample.Files, sample.Processes = latestOf(files, func(f FileUsage) int { return f.ID }), slices.Clone(sample.Processes)
			for i, usage := range sample.Processes {
				sample.Processes[i].Heap = latestOf(append(heaps[usage.ID], usage.Heap...), func(a Amount) Source { return a.Source })
			}
			clear(heaps)
		}
		samples, files = append(samples, sample), files[:0]
	}
	r.Downsampled.Samples += len(r.Samples) - len(samples)
	r.Samples = samples
}

// latestOf returns the last change of each key, in a new list that has no spare capacity.
func latestOf[T any, K comparable](changes []T, keyOf func(T) K) []T {
	var latest []T
	places := map[K]int{}
	for _, change := range changes {
		if place, known := places[keyOf(change)]; known {
			latest[place] = change
		} else {
			places[keyOf(change)], latest = len(latest), append(latest, change)
		}
	}
	return slices.Clone(latest)
}
