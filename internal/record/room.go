package record

import (
	"cmp"
	"maps"
	"slices"

	"whymem/internal/units"
)

// Room is the memory that a recording's samples may take, however long the run. Each other kind of line has a share as
// large as noteShare of that, and the ledger's series have as much again.
type Room int64

const (
	// Ample holds every sample of a year of nine processes, or of a day of a hundred.
	Ample Room = 64 * units.MiB
	// Lean is for the recorder itself, whose memory counts against the job's limit.
	Lean Room = 3 * units.MiB
)

const (
	noteShare = 8
	// The ledger has a series for each account, so a sample takes at least this much, however little is in it.
	leastSampleWeight = 2 * units.KiB
	// Three samples to each of the parts that a trend is judged by. A very wide job passes its Room for these...
	fewestSamples = 72
	// ...until that would pass half of mostHeld.
	lastResortSamples = 8
	// Thinning leaves this share of the Room free, and is due when as much has been added.
	slackShare = 4
)

// Bytes takes no Room to mean Ample.
func (r Room) Bytes() int64 { return int64(cmp.Or(r, Ample)) }

// Thinned counts what was let go.
type Thinned struct {
	Samples, Censuses int
	// Pause and LongestPause are of those censuses.
	Pause, LongestPause float64
}

// keeper adds lines to a recording, and keeps that within its Room. What it does depends on the lines alone, so a
// follower and a later reader with the same Room agree.
type keeper struct {
	*Recording
	names, held, added int64
	// announced are the processes that were named after the last sample, for the next.
	announced map[int]bool
	texts     map[string]string
}

func newKeeper(r *Recording) keeper {
	return keeper{Recording: r, announced: map[int]bool{}, texts: map[string]string{}}
}

func (k *keeper) add(line Line) error {
	switch {
	case line.Frame != nil:
		k.share(&line.Frame.File, &line.Frame.Function, &line.Frame.Library)
	case line.Process != nil:
		k.announced[line.Process.ID] = true
	case line.Sample != nil:
		clear(k.announced)
		k.added += max(leastSampleWeight-line.Sample.weight(), 0)
	}
	k.Add(line)
	k.names, k.added = k.names+line.nameWeight(), k.added+line.weight()
	if k.added > max(k.Room.Bytes(), k.held)/slackShare {
		k.thin()
	}
	switch {
	case k.names > mostNames:
		return errNames
	case len(k.announced) > mostNewProcesses || len(k.GPU.Devices) > mostDevices:
		return errAtOnce
	case k.held > mostHeld:
		return errHeld
	default:
		return nil
	}
}

// share lets equal texts have the same bytes.
func (k *keeper) share(texts ...*string) {
	for _, text := range texts {
		if known, ok := k.texts[*text]; ok {
			*text = known
		} else {
			k.texts[*text] = *text
		}
	}
}

func (k *keeper) sampleWeight() int64 {
	return sumOf(k.Samples, Sample.weight) + sumOfValues(k.Processes, Process.weight)
}

func (k *keeper) thin() {
	room := k.Room.Bytes()
	k.thinNotes(room / noteShare)
	k.GPU.thin(room/noteShare, k.isRunning())
	weight := k.sampleWeight()
	load := func() int64 { return max(weight, leastSampleWeight*int64(len(k.Samples))) }
	// The changes that dropped samples held move into those that stay, so one round may not be enough.
	for goal, isDue := room-room/slackShare, load() > room; isDue; {
		before, fewest := len(k.Samples), fewestSamples
		if weight > mostHeld/2 {
			fewest = lastResortSamples
		}
		if before > fewest {
			k.thinSamples(max(int(int64(before)*goal/load()), fewest))
		}
		k.foldProcesses()
		weight = k.sampleWeight()
		isDue = load() > goal && len(k.Samples) < before && len(k.Samples) > fewest
	}
	k.held, k.added = weight+k.GPU.weight(), 0
}

// isRunning has the processes of the last sample, and those since.
func (k *keeper) isRunning() map[int]bool {
	running := maps.Clone(k.announced)
	if len(k.Samples) > 0 {
		for _, usage := range k.Samples[len(k.Samples)-1].Processes {
			running[usage.ID] = true
		}
	}
	return running
}

// foldProcesses forgets the ended processes that nothing refers to, and the arguments of those that were seen once.
func (k *keeper) foldProcesses() {
	sightings := make(map[int]int32, len(k.Processes))
	for _, sample := range k.Samples {
		for _, usage := range sample.Processes {
			sightings[usage.ID]++
		}
	}
	for id := range k.isRunning() {
		sightings[id] += 2
	}
	named := k.GPU.processes()
	for _, census := range k.Censuses {
		named[census.Process] = true
	}
	for id := range sightings {
		named[k.Processes[id].Parent] = true
	}
	for id, process := range k.Processes {
		switch {
		case sightings[id] == 0 && !named[id]:
			delete(k.Processes, id)
		case sightings[id] < 2 && len(process.Command) > 2:
			process.Command = programWords(process.Command)
			k.Processes[id] = process
		}
	}
}

// fittest returns the items of the highest scores that fit in some room, in their order. The best few always stay.
func fittest[T weighed](list []T, room int64, score func(at int) float64) []T {
	const fewest = 4
	if sumOf(list, T.weight) <= room {
		return list
	}
	order, scores := make([]int, len(list)), make([]float64, len(list))
	for at := range list {
		order[at], scores[at] = at, score(at)
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Or(cmp.Compare(scores[b], scores[a]), b-a) })
	keep, left := make([]bool, len(list)), room-room/slackShare
	for place, at := range order {
		left -= list[at].weight()
		keep[at] = left >= 0 || place < fewest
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
