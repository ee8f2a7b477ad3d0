package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"whymem/internal/analysis/ranks"
	"whymem/internal/analysis/report"
	"whymem/internal/fault"
	"whymem/internal/record"
	"whymem/internal/units"
	"whymem/internal/view/wording"
)

// mostReaders bounds the recordings that are in memory at once, and is polite on a login node.
const mostReaders = 4

// readReport diagnoses a recording, or as one job the ranks in some recordings or in a folder's latest attempt. The path
// that it returns gives the same report again.
func readReport(given ...string) (string, *report.Report, error) {
	if info, err := os.Stat(given[0]); len(given) == 1 && (err != nil || !info.IsDir()) {
		path, err := findRecording(given[0])
		if err != nil {
			return "", nil, err
		}
		r, err := diagnoseFile(path)
		return path, r, err
	}
	sources, unread, err := listSources(given)
	if err != nil {
		return "", nil, err
	}
	attempts := ranks.Attempts(sources)
	latest, path := attempts[0], attempts[0][0].Path
	task, hasRank := record.TaskOf(latest[0].Header.Environment)
	// Of jobs without ranks, the newest is the one that was last written: it may be a long one that still runs.
	if newest, err := findRecording(given[0]); len(given) == 1 && !hasRank && err == nil {
		if at := slices.IndexFunc(attempts, func(attempt []ranks.Source) bool { return len(attempt) == 1 && attempt[0].Path == newest }); at >= 0 {
			latest, path = attempts[at], newest
		}
	}
	if len(given) > 1 && len(attempts) > 1 && len(latest) == 1 {
		return "", nil, errors.New("these recordings are not the ranks of one job; to compare runs, use whymem diff")
	}
	var r *report.Report
	if len(latest) == 1 && task.Size <= 1 {
		r, err = diagnoseFile(path)
	} else {
		if path = filepath.Dir(path); len(given) == 1 {
			path = given[0]
		}
		r, err = mergeRanks(latest, &unread)
	}
	if err != nil {
		return "", nil, err
	}
	if len(unread) > 0 {
		r.Warnings = append(r.Warnings, fmt.Sprintf("left out %s: %v", units.Plural(len(unread), "file", "files"), unread[0]))
	}
	if hasRank && len(attempts) > 1 && (len(latest) > 1 || len(attempts[1]) > 1) {
		r.Notes = append(r.Notes, fmt.Sprintf("this is the latest of %d attempts; the one before began %s, and has %s",
			len(attempts), attempts[1][0].Header.Started.Local().Format(time.DateTime), filepath.Base(attempts[1][0].Path)))
	}
	return path, r, nil
}

// listSources reads the headers of some recordings, and of those in some folders. It fails only if none can be read.
func listSources(given []string) (sources []ranks.Source, unread []error, err error) {
	var paths []string
	for _, name := range given {
		found, err := recordingsIn(name)
		if err != nil {
			return nil, nil, err
		}
		paths = append(paths, found...)
	}
	slices.Sort(paths)
	for _, path := range slices.Compact(paths) {
		if header, err := record.OpenHeader(path); err == nil {
			sources = append(sources, ranks.Source{Path: path, Header: header})
		} else {
			unread = append(unread, err)
		}
	}
	if len(sources) == 0 {
		return nil, nil, unread[0]
	}
	return sources, unread, nil
}

// readTasks diagnoses some recordings side by side. Each has either a task or a failure, at its own index.
func readTasks(sources []ranks.Source, diagnosed func(path string) (*report.Report, error)) ([]*ranks.Task, []error) {
	tasks, failures := make([]*ranks.Task, len(sources)), make([]error, len(sources))
	read := func(i int) {
		// No caller can recover a panic of another goroutine, and under run it would replace the job's exit status.
		defer fault.Handle(func(cause error) { failures[i] = fmt.Errorf("%s: %w", sources[i].Path, cause) })
		var r *report.Report
		if r, failures[i] = diagnosed(sources[i].Path); failures[i] == nil {
			tasks[i] = &ranks.Task{Source: sources[i], Report: r.Brief()}
		}
	}
	var readers sync.WaitGroup
	count := min(runtime.GOMAXPROCS(0), mostReaders)
	for reader := range count {
		readers.Go(func() {
			for i := reader; i < len(sources); i += count {
				read(i)
			}
		})
	}
	readers.Wait()
	return tasks, failures
}

func mergeRanks(sources []ranks.Source, unread *[]error) (*report.Report, error) {
	// Nearly all that is allocated is soon garbage, and the collector would otherwise take a third of the time.
	const gcPercent, mostHeap = 800, 256 * units.MiB
	defer debug.SetGCPercent(debug.SetGCPercent(gcPercent))
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(mostHeap))
	tasks, failures := readTasks(sources, diagnoseFile)
	*unread = append(*unread, slices.DeleteFunc(failures, func(err error) bool { return err == nil })...)
	if tasks = slices.DeleteFunc(tasks, func(task *ranks.Task) bool { return task == nil }); len(tasks) == 0 {
		return nil, (*unread)[len(*unread)-1]
	}
	job := ranks.NewJob(tasks)
	lead, err := diagnoseFile(job.Lead.Path)
	if err != nil {
		return nil, err
	}
	return wording.Complete(job.Report(lead)), nil
}
