package record

import (
	"math"
	"slices"
)

// downsampleNotes keeps what explains the samples within a budget for each kind.
func (b *builder) downsampleNotes(budget int64) {
	running := b.isRunning()
	b.downsampleBlames(budget, running)
	b.downsampleCensuses(budget, running)
	b.Cells = bestThatFit(b.Cells, budget, newest)
	firsts := firstOfEach(b.Actions, func(a Action) ActionKind { return a.Did })
	b.Actions = bestThatFit(b.Actions, budget, func(at int) float64 { return count(firsts[at]) })
}

func count(facts ...bool) (n float64) {
	for _, holds := range facts {
		if holds {
			n++
		}
	}
	return n
}

func firstOfEach[T any, K comparable](list []T, keyOf func(T) K) []bool {
	isFirst, seen := make([]bool, len(list)), map[K]bool{}
	for at, item := range list {
		isFirst[at], seen[keyOf(item)] = !seen[keyOf(item)], true
	}
	return isFirst
}

func lastOfEach[T any, K comparable](list []T, keyOf func(T) K) []bool {
	isLast, seen := make([]bool, len(list)), map[K]bool{}
	for at, item := range slices.Backward(list) {
		isLast[at], seen[keyOf(item)] = !seen[keyOf(item)], true
	}
	return isLast
}

// isKnown is false of a process that came and went between two samples, or whose samples are gone.
func (b *builder) isKnown(process int, time float64) bool {
	_, isKnown := b.Processes[process]
	return isKnown || len(b.Samples) == 0 || time >= b.Samples[len(b.Samples)-1].Time
}

// downsampleBlames favours what the rules ask for: the largest bursts, and each process's last blame before some time.
func (b *builder) downsampleBlames(budget int64, running map[int]bool) {
	if sumOf(b.Blames, Blame.weight) <= budget {
		return
	}
	type key struct {
		process int
		topic   Topic
		span    float64
	}
	// Spans of a power of two merge as the run goes on, so that the last of each stays the last.
	const spans = 8
	width := math.Exp2(math.Ceil(math.Log2(max(b.Duration(), 1) / spans)))
	blames := kept(b.Blames, func(blame Blame) bool { return b.isKnown(blame.Process, blame.Time) })
	isLast := lastOfEach(blames, func(blame Blame) key { return key{blame.Process, blame.Topic, math.Floor(blame.Time / width)} })
	sizes := mapped(blames, func(blame Blame) float64 {
		return count(blame.Topic == BurstBlocks) * float64(sumOf(blame.Sites, func(site Amount) int64 { return site.Bytes }))
	})
	largest := slices.Max(append(sizes, 1))
	b.Blames = bestThatFit(blames, budget, func(at int) float64 {
		if blames[at].Topic == BurstBlocks {
			return 3 * sizes[at] / largest
		}
		return count(isLast[at], isLast[at] && running[blames[at].Process])
	})
}

// downsampleCensuses favours each running process's last, and then those that saw the most, the newer the more.
func (b *builder) downsampleCensuses(budget int64, running map[int]bool) {
	all := b.Censuses
	isLast := lastOfEach(all, func(c Census) [2]float64 {
		return [2]float64{float64(c.Process), count(c.IsOfVariables) - count(c.IsOfEarlier)}
	})
	sizes := mapped(all, func(c Census) float64 {
		return float64(sumOf(c.Held, func(h Held) int64 { return h.Bytes }) + sumOf(c.Shares, func(s Share) int64 { return s.Bytes }))
	})
	largest := slices.Max(append(sizes, 1))
	b.Censuses = bestThatFit(all, budget, func(at int) float64 {
		c := all[at]
		return count(b.isKnown(c.Process, c.Time), isLast[at] && running[c.Process]) + sizes[at]/largest*(1+float64(at)/float64(len(all)))/2
	})
	if len(b.Censuses) == len(all) {
		return
	}
	b.Downsampled.Censuses += len(all) - len(b.Censuses)
	for _, census := range all {
		b.Downsampled.Pause, b.Downsampled.LongestPause = b.Downsampled.Pause+census.Pause, max(b.Downsampled.LongestPause, census.Pause)
	}
	for _, census := range b.Censuses {
		b.Downsampled.Pause -= census.Pause
	}
}
