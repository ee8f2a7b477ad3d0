package ledger

import (
	"cmp"
	"slices"

	"whymem/internal/record"
)

// Every account, group and kind of thread has a value for each sample. Where those would pass the recording's Budget, the
// smallest are folded into one of their kind, so that the accounts still add up.

// The names of what was folded.
const (
	OtherPrograms = "other programs"
	OtherFiles    = "other files"
	otherModules  = "(modules)"
)

const (
	// minSeries is far more than a report shows, and is allowed however many samples there are.
	minSeries = 256
	// A group has its count and about seven accounts without a site, and groups may have a third of all series.
	seriesPerGroup = 24
	// Accounts with a site may have half of all series, and kinds of thread a sixteenth.
	seriesPerSite, seriesPerThreads = 2, 16
)

// ranking orders keys by weight. Equal ones keep the order in which they were added.
type ranking[K comparable] struct {
	keys    []K
	weights map[K]float64
}

func (r *ranking[K]) add(key K, weight float64) {
	if r.weights == nil {
		r.weights = map[K]float64{}
	}
	if _, known := r.weights[key]; !known {
		r.keys = append(r.keys, key)
	}
	r.weights[key] += weight
}

// allButTop returns the keys that are not among the n with the largest weights.
func (r *ranking[K]) allButTop(n int) map[K]bool {
	slices.SortStableFunc(r.keys, func(a, b K) int { return cmp.Compare(r.weights[b], r.weights[a]) })
	rest := map[K]bool{}
	for _, key := range r.keys[min(n, len(r.keys)):] {
		rest[key] = true
	}
	return rest
}

func (b *builder) maxSeries() int {
	const valueBytes = 8
	return max(int(b.Budget.Bytes())/valueBytes/max(len(b.Times), 1), minSeries)
}

// planGroups chooses the groups to fold: those with the least memory, summed over all samples.
func (b *builder) planGroups() {
	maxCount := b.maxSeries() / seriesPerGroup
	var processes ranking[int]
	for _, sample := range b.Samples {
		for _, usage := range sample.Processes {
			processes.add(usage.ID, float64(usage.Anon))
		}
	}
	if len(processes.keys) <= maxCount {
		return
	}
	var groups ranking[groupKey]
	for _, id := range processes.keys {
		groups.add(b.groupKeyOf(b.Processes[id]), processes.weights[id])
	}
	b.foldedGroups = groups.allButTop(maxCount)
}

// planAccounts chooses the accounts to fold: those whose sources have the lowest peaks.
func (b *builder) planAccounts() {
	maxCount := b.maxSeries() / seriesPerSite
	var sources ranking[sourceKey]
	var files ranking[int]
	for _, sample := range b.Samples {
		for _, usage := range sample.Processes {
			for _, amount := range usage.Heap {
				key := sourceKey{amount.Source, b.Members[usage.ID].Group}
				sources.add(key, max(float64(amount.Bytes)-sources.weights[key], 0))
			}
		}
		for _, usage := range sample.Files {
			files.add(usage.ID, max(float64(usage.Bytes)-files.weights[usage.ID], 0))
		}
	}
	for _, census := range b.Censuses {
		if group := b.groupOfCensus(&census); group != nil {
			for _, held := range census.Held {
				sources.add(sourceKey{held.Source, group}, 0)
			}
		}
	}
	if len(sources.keys)+len(files.keys) <= maxCount {
		return
	}
	var accounts ranking[Key]
	for _, source := range sources.keys {
		accounts.add(b.keyOf(source.group, source.Source), sources.weights[source])
	}
	for _, id := range files.keys {
		accounts.add(b.fileKeyOf(id), files.weights[id])
	}
	b.foldedAccounts = accounts.allButTop(maxCount)
}

// folded returns the key of the account that a key is folded into, or the same key if it is not folded.
func (b *builder) folded(key Key) Key {
	if !b.foldedAccounts[key] {
		return key
	}
	folded := Key{Kind: key.Kind, Group: key.Group, CUDA: key.CUDA}
	if key.Import != "" {
		folded.Import = otherModules
	}
	if key.Group == nil {
		folded.Name = OtherFiles
	}
	return folded
}

// groupOfCensus also knows a process whose samples have been thinned away.
func (b *builder) groupOfCensus(census *record.Census) *SpawnGroup {
	if member := b.Members[census.Process]; member != nil {
		return member.Group
	}
	if process, known := b.Processes[census.Process]; known {
		return b.groups[b.groupKeyOf(process)]
	}
	return nil
}
