// Package ranks gives one verdict for a job of many ranks, whether each has a recording or one launcher's holds them all.
// Like the diagnosis, it is a pure function of the recordings.
package ranks

import (
	"slices"

	"whymem/internal/record"
)

// Source is a recording of which only the header has been read.
type Source struct {
	Path   string
	Header record.Header
}

// Attempts splits recordings into the starts of jobs that made them, the latest first. One without a rank is a job alone.
func Attempts(sources []Source) (attempts [][]Source) {
	sources = slices.Clone(sources)
	slices.SortStableFunc(sources, func(a, b Source) int { return b.Header.Started.Compare(a.Header.Started) })
	var keys []string
	byKey := map[string][]Source{}
	for _, source := range sources {
		task, hasRank := record.TaskOf(source.Header.Environment)
		key := task.Launcher + "\n" + source.Header.Attempt()
		if !hasRank {
			key = source.Path
		}
		if byKey[key] == nil {
			keys = append(keys, key)
		}
		byKey[key] = append(byKey[key], source)
	}
	for _, key := range keys {
		for rest := byKey[key]; len(rest) > 0; {
			count := countLatest(rest)
			attempts, rest = append(attempts, rest[:count]), rest[count:]
		}
	}
	slices.SortStableFunc(attempts, func(a, b []Source) int { return b[0].Header.Started.Compare(a[0].Header.Started) })
	return attempts
}

// countLatest says how many of some recordings, newest first, the last start made. Where a rank comes a second time there
// was an earlier start, and it ends at the longest pause between the two.
func countLatest(sources []Source) int {
	seen := map[int]int{}
	for i, source := range sources {
		task, _ := record.TaskOf(source.Header.Environment)
		twin, isRepeat := seen[task.Rank]
		if !isRepeat {
			seen[task.Rank] = i
			continue
		}
		pauseBefore := func(at int) int64 { return int64(sources[at-1].Header.Started.Sub(sources[at].Header.Started)) }
		cut := i
		for at := i - 1; at > twin; at-- {
			if pauseBefore(at) > pauseBefore(cut) {
				cut = at
			}
		}
		return cut
	}
	return len(sources)
}
