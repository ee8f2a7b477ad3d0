package record

import (
	"cmp"
	"maps"
	"slices"

	"whymem/internal/units"
)

// MemoryBudget is the memory that a recording's samples may take, however long the run. Each other kind of line
// may take that divided by noteShare, and the ledger's series may take a whole budget too.
type MemoryBudget int64

const (
	// Ample holds every sample of a year of nine processes, or of a day of a hundred.
	Ample MemoryBudget = 64 * units.MiB
	// Lean is for the recorder itself, whose memory counts against the job's limit.
	Lean MemoryBudget = 3 * units.MiB
)

const (
	noteShare = 8
	// The ledger has a series for each account, so a sample takes at least this much, however little is in it.
	minSampleWeight = 2 * units.KiB
	// Three samples to each of the parts that a trend is judged by. A very wide job may exceed its budget to keep these...
	minSamples = 72
	// ...until that would pass half of maxHeld.
	lastResortSamples = 8
	// Downsampling leaves this share of the budget free, and is due when as much has been added.
	slackShare = 4
)

// Bytes treats a budget of 0 as Ample.
func (m MemoryBudget) Bytes() int64 { return int64(cmp.Or(m, Ample)) }

// Downsampled counts what was dropped.
type Downsampled struct {
	Samples, Censuses int
	// Pause and LongestPause are of those censuses.
	Pause, LongestPause float64
}

// builder adds lines to a recording, and keeps that within its budget. What it does depends on the lines alone, so a
// follower and a later reader with the same budget agree.
type builder struct {
	*Recording
	names, held, added int64
	// announced are the processes that were named after the last sample, for the next.
	announced map[int]bool
	texts     map[string]string
}

func newBuilder(r *Recording) builder {
	return builder{Recording: r, announced: map[int]bool{}, texts: map[string]string{}}
}

func (b *builder) add(line Line) error {
	switch {
	case line.Frame != nil:
		b.share(&line.Frame.File, &line.Frame.Function, &line.Frame.Library)
	case line.Process != nil:
		b.announced[line.Process.ID] = true
	case line.Sample != nil:
		clear(b.announced)
		b.added += max(minSampleWeight-line.Sample.weight(), 0)
	}
	b.Add(line)
	b.names, b.added = b.names+line.nameWeight(), b.added+line.weight()
	if b.added > max(b.Budget.Bytes(), b.held)/slackShare {
		b.downsample()
	}
	switch {
	case b.names > maxNames:
		return errNames
	case len(b.announced) > maxNewProcesses || len(b.GPU.Devices) > maxDevices:
		return errAtOnce
	case b.held > maxHeld:
		return errHeld
	default:
		return nil
	}
}

// share lets equal texts have the same bytes.
func (b *builder) share(texts ...*string) {
	for _, text := range texts {
		if known, ok := b.texts[*text]; ok {
			*text = known
		} else {
			b.texts[*text] = *text
		}
	}
}

func (b *builder) sampleWeight() int64 {
	return sumOf(b.Samples, Sample.weight) + sumOfValues(b.Processes, Process.weight)
}

func (b *builder) downsample() {
	budget := b.Budget.Bytes()
	b.downsampleNotes(budget / noteShare)
	b.GPU.downsample(budget/noteShare, b.isRunning())
	weight := b.sampleWeight()
	load := func() int64 { return max(weight, minSampleWeight*int64(len(b.Samples))) }
	// The changes that dropped samples held move into those that stay, so one round may not be enough.
	for goal, isDue := budget-budget/slackShare, load() > budget; isDue; {
		before, minCount := len(b.Samples), minSamples
		if weight > maxHeld/2 {
			minCount = lastResortSamples
		}
		if before > minCount {
			b.downsampleSamples(max(int(int64(before)*goal/load()), minCount))
		}
		b.foldProcesses()
		weight = b.sampleWeight()
		isDue = load() > goal && len(b.Samples) < before && len(b.Samples) > minCount
	}
	b.held, b.added = weight+b.GPU.weight(), 0
}

// isRunning has the processes of the last sample, and those since.
func (b *builder) isRunning() map[int]bool {
	running := maps.Clone(b.announced)
	if len(b.Samples) > 0 {
		for _, usage := range b.Samples[len(b.Samples)-1].Processes {
			running[usage.ID] = true
		}
	}
	return running
}

// foldProcesses forgets the ended processes that nothing refers to, and the arguments of those that were seen once.
func (b *builder) foldProcesses() {
	sightings := make(map[int]int32, len(b.Processes))
	for _, sample := range b.Samples {
		for _, usage := range sample.Processes {
			sightings[usage.ID]++
		}
	}
	for id := range b.isRunning() {
		sightings[id] += 2
	}
	named := b.GPU.processes()
	for _, census := range b.Censuses {
		named[census.Process] = true
	}
	for id := range sightings {
		named[b.Processes[id].Parent] = true
	}
	for id, process := range b.Processes {
		switch {
		case sightings[id] == 0 && !named[id]:
			delete(b.Processes, id)
		case sightings[id] < 2 && len(process.Command) > 2:
			process.Command = programWords(process.Command)
			b.Processes[id] = process
		}
	}
}

// bestThatFit returns the items of the highest scores that fit in a budget, in their order. The best few always stay.
func bestThatFit[T weighed](list []T, budget int64, score func(at int) float64) []T {
	const minCount = 4
	if sumOf(list, T.weight) <= budget {
		return list
	}
	order, scores := make([]int, len(list)), make([]float64, len(list))
	for at := range list {
		order[at], scores[at] = at, score(at)
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Or(cmp.Compare(scores[b], scores[a]), b-a) })
	keep, left := make([]bool, len(list)), budget-budget/slackShare
	for place, at := range order {
		left -= list[at].weight()
		keep[at] = left >= 0 || place < minCount
	}
	return only(list, keep)
}

// only returns a new list, since a report of a moment ago may still point into the old one.
func only[T any](list []T, keep []bool) (left []T) {
	for at, item := range list {
		if keep[at] {
			left = append(left, item)
		}
	}
	return left
}

func newest(int) float64 { return 0 }
