package cli

import (
	"os"
	"path/filepath"
	"slices"
	"time"

	"whymem/internal/analysis/ranks"
	"whymem/internal/analysis/report"
	"whymem/internal/record"
	"whymem/internal/scrub"
	"whymem/internal/units"
)

// ownTask has no size unless a launcher started this whymem as one of its ranks.
func ownTask() record.Task {
	task, _ := record.TaskOf(scrub.Environment(os.Environ()))
	return task
}

// attemptOf returns the recordings beside one that its attempt made, itself included.
func attemptOf(path string) []ranks.Source {
	sources, _, _ := listSources([]string{filepath.Dir(path)})
	for _, attempt := range ranks.Attempts(sources) {
		if slices.ContainsFunc(attempt, func(source ranks.Source) bool { return source.Path == filepath.Clean(path) }) {
			return attempt
		}
	}
	return nil
}

const (
	// Rank 0 gives the verdict of up to this many ranks at its end; more would hold up the job's.
	mostRanksAtEnd = 64
	// It waits this long for the others to end, which those of a synchronous job do at once.
	ranksPatience = 2 * time.Second
)

// reportAsRank speaks for one rank of many, and returns the verdict if this rank is to print one. Only rank 0 is; of the
// others, only one that ran out of memory says so. A rank with a folder to itself, as in a pod, has a log of its own too.
func reportAsRank(task record.Task, path string) (string, *report.Report, error) {
	if neighbours, _ := recordingsIn(filepath.Dir(path)); !slices.ContainsFunc(neighbours, func(other string) bool { return other != filepath.Clean(path) }) {
		return ownReport(path)
	}
	next := "whymem report " + scrub.ShellLine([]string{filepath.Dir(path)})
	if task.Rank == 0 && task.Size <= mostRanksAtEnd {
		for deadline := time.Now().Add(ranksPatience); time.Now().Before(deadline); time.Sleep(ranksPatience / 10) {
			if attempt := attemptOf(path); len(attempt) == task.Size {
				if r, err := mergeRanks(attempt, new([]error)); err != nil || !slices.ContainsFunc(r.Ranks, isRunning) {
					return filepath.Dir(path), r, err
				}
			}
		}
	}
	own, err := diagnoseLean(path)
	if err == nil && (task.Rank == 0 || own.Job.OutOfMemory) {
		say("rank %d: %s; for all %s ranks: %s", task.Rank, own.Headline, units.Count(int64(task.Size)), next)
	}
	return "", nil, err
}

func isRunning(rank report.Rank) bool { return rank.End == report.Running }
