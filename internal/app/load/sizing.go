package load

import (
	"fmt"
	"os"
	"path/filepath"

	"whymem/internal/analysis/ranks"
	"whymem/internal/analysis/sizing"
	"whymem/internal/record"
)

// SizingRuns gives a run for each node of each attempt. It fails on any recording that it cannot read, since a rank
// that is left out makes the request too small. Batches is empty, or has the batch size of each that is given.
func SizingRuns(given []string, batches []int, say func(string, ...any)) (runs []sizing.Run, err error) {
	if len(batches) == 0 {
		return sizingRuns(given, say)
	}
	for i, batch := range batches {
		its, err := sizingRuns(given[i:i+1], say)
		if err != nil {
			return nil, err
		}
		for _, run := range its {
			run.Batch = batch
			runs = append(runs, run)
		}
	}
	return runs, nil
}

func sizingRuns(given []string, say func(string, ...any)) (runs []sizing.Run, err error) {
	sources, unread, err := listSources(given)
	if err != nil {
		return nil, err
	}
	if len(unread) > 0 {
		return nil, unread[0]
	}
	warned := map[string]bool{}
	for _, attempt := range ranks.Attempts(sources) {
		tasks := make([]sizing.Run, len(attempt))
		for i, source := range attempt {
			tasks[i], err = observeRun(source.Path, warned, say)
			if err != nil {
				return nil, err
			}
		}
		if task, _ := record.TaskOf(attempt[0].Header.Environment); task.Size > len(attempt) {
			tasks[0].Remarks = append(tasks[0].Remarks, fmt.Sprintf("%d of the job's %d ranks; add any that share the node", task.Size-len(attempt), task.Size))
		}
		runs = append(runs, sizing.Nodes(tasks)...)
	}
	return runs, nil
}

// observeRun gives each warning once, however many ranks have it.
func observeRun(path string, warned map[string]bool, say func(string, ...any)) (sizing.Run, error) {
	snapshot, err := Job{Path: path}.Read()
	if err != nil {
		return sizing.Run{}, err
	}
	for _, warning := range snapshot.Report.Warnings {
		if !warned[warning] {
			say("warning: %s: %s", path, warning)
		}
		warned[warning] = true
	}
	return sizing.Observe(path, snapshot.Recording, snapshot.Report, dataSize)
}

// dataSize adds up the files beside one that are named like it, since a recording holds only what was resident.
func dataSize(path, pattern string) (bytes int64) {
	entries, _ := os.ReadDir(filepath.Dir(path))
	for _, entry := range entries {
		if matches, _ := filepath.Match(filepath.Base(pattern), entry.Name()); matches || entry.Name() == filepath.Base(path) {
			if info, err := os.Stat(filepath.Join(filepath.Dir(path), entry.Name())); err == nil && info.Mode().IsRegular() {
				bytes += info.Size()
			}
		}
	}
	return bytes
}
