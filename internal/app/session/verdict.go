package session

import (
	"path/filepath"
	"slices"
	"time"

	"whymem/internal/analysis/report"
	"whymem/internal/app/load"
	"whymem/internal/record"
	"whymem/internal/scrub"
	"whymem/internal/units"
)

const (
	// Rank 0 gives the verdict of up to this many ranks at its end; more would delay the job's end.
	maxRanksAtEnd = 64
	// It waits this long for the others to end, which those of a synchronous job do at once.
	ranksWait = 2 * time.Second
)

// Verdict returns the report to print at a job's end, and the path that gives it again. The report is nil if another
// rank prints it.
func Verdict(recording string, say func(string, ...any)) (string, *report.Report, error) {
	if task := ownTask(); task.Size > 1 {
		return reportAsRank(task, recording, say)
	}
	return ownReport(recording)
}

func ownReport(path string) (string, *report.Report, error) {
	r, err := load.FileLean(path)
	return path, r, err
}

// reportAsRank returns the whole job's verdict in rank 0. Other ranks print one line, and only if they ran out of memory.
// A rank with a folder to itself, as in a pod, also has its own log, so it returns its own verdict.
func reportAsRank(task record.Task, path string, say func(string, ...any)) (string, *report.Report, error) {
	if neighbours, _ := load.List(filepath.Dir(path)); !slices.ContainsFunc(neighbours, func(other string) bool { return other != filepath.Clean(path) }) {
		return ownReport(path)
	}
	next := "whymem report " + scrub.ShellLine([]string{filepath.Dir(path)})
	if task.Rank == 0 && task.Size <= maxRanksAtEnd {
		for deadline := time.Now().Add(ranksWait); time.Now().Before(deadline); time.Sleep(ranksWait / 10) {
			if attempt := load.AttemptOf(path); len(attempt) == task.Size {
				if r, err := load.Ranks(attempt); err != nil || !slices.ContainsFunc(r.Ranks, isRunning) {
					return filepath.Dir(path), r, err
				}
			}
		}
	}
	own, err := load.FileLean(path)
	if err == nil && (task.Rank == 0 || own.Job.OutOfMemory) {
		say("rank %d: %s; for all %s ranks: %s", task.Rank, own.Headline, units.Count(int64(task.Size)), next)
	}
	return "", nil, err
}

func isRunning(rank report.Rank) bool { return rank.End == report.Running }
