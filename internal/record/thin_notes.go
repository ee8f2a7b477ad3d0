package record

import (
	"math"
	"slices"
)

// thinNotes keeps what explains the samples within some room for each kind.
func (k *keeper) thinNotes(room int64) {
	running := k.isRunning()
	k.thinBlames(room, running)
	k.thinCensuses(room, running)
	k.Cells = fittest(k.Cells, room, newest)
	firsts := firstOfEach(k.Actions, func(a Action) ActionKind { return a.Did })
	k.Actions = fittest(k.Actions, room, func(at int) float64 { return count(firsts[at]) })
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
func (k *keeper) isKnown(process int, time float64) bool {
	_, isKnown := k.Processes[process]
	return isKnown || len(k.Samples) == 0 || time >= k.Samples[len(k.Samples)-1].Time
}

// thinBlames favours what the rules ask for: the largest bursts, and each process's last blame before some time.
func (k *keeper) thinBlames(room int64, running map[int]bool) {
	if sumOf(k.Blames, Blame.weight) <= room {
		return
	}
	type key struct {
		process int
		topic   Topic
		span    float64
	}
	// Spans of a power of two merge as the run goes on, so that the last of each stays the last.
	const spans = 8
	width := math.Exp2(math.Ceil(math.Log2(max(k.Duration(), 1) / spans)))
	blames := kept(k.Blames, func(b Blame) bool { return k.isKnown(b.Process, b.Time) })
	isLast := lastOfEach(blames, func(b Blame) key { return key{b.Process, b.Topic, math.Floor(b.Time / width)} })
	sizes := mapped(blames, func(b Blame) float64 {
		return count(b.Topic == BurstBlocks) * float64(sumOf(b.Sites, func(site Amount) int64 { return site.Bytes }))
	})
	largest := slices.Max(append(sizes, 1))
	k.Blames = fittest(blames, room, func(at int) float64 {
		if blames[at].Topic == BurstBlocks {
			return 3 * sizes[at] / largest
		}
		return count(isLast[at], isLast[at] && running[blames[at].Process])
	})
}

// thinCensuses favours each running process's last, and then those that saw the most, the newer the more.
func (k *keeper) thinCensuses(room int64, running map[int]bool) {
	all := k.Censuses
	isLast := lastOfEach(all, func(c Census) int { return c.Process })
	sizes := mapped(all, func(c Census) float64 { return float64(sumOf(c.Held, func(h Held) int64 { return h.Bytes })) })
	largest := slices.Max(append(sizes, 1))
	k.Censuses = fittest(all, room, func(at int) float64 {
		c := all[at]
		return count(k.isKnown(c.Process, c.Time), isLast[at] && running[c.Process]) + sizes[at]/largest*(1+float64(at)/float64(len(all)))/2
	})
	if len(k.Censuses) == len(all) {
		return
	}
	k.Thinned.Censuses += len(all) - len(k.Censuses)
	for _, census := range all {
		k.Thinned.Pause, k.Thinned.LongestPause = k.Thinned.Pause+census.Pause, max(k.Thinned.LongestPause, census.Pause)
	}
	for _, census := range k.Censuses {
		k.Thinned.Pause -= census.Pause
	}
}
