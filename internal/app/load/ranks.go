package load

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"

	"whymem/internal/analysis/ranks"
	"whymem/internal/analysis/report"
	"whymem/internal/fault"
	"whymem/internal/units"
	"whymem/internal/view/wording"
)

// maxReaders bounds the recordings that are in memory at once, and limits the load on a login node.
const maxReaders = 4

// readTasks diagnoses some recordings in parallel. Each has either a task or a failure, at its own index.
func readTasks(sources []ranks.Source, diagnose func(path string) (*report.Report, error)) ([]*ranks.Task, []error) {
	tasks, failures := make([]*ranks.Task, len(sources)), make([]error, len(sources))
	read := func(i int) {
		// No caller can recover a panic of another goroutine, and under run it would replace the job's exit status.
		defer fault.Handle(func(cause error) { failures[i] = fmt.Errorf("%s: %w", sources[i].Path, cause) })
		var r *report.Report
		r, failures[i] = diagnose(sources[i].Path)
		if failures[i] == nil {
			tasks[i] = &ranks.Task{Source: sources[i], Report: r.Brief()}
		}
	}
	var readers sync.WaitGroup
	count := min(runtime.GOMAXPROCS(0), maxReaders)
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

// Ranks diagnoses the recordings of one attempt as one job, and leaves out those that cannot be read.
func Ranks(sources []ranks.Source) (*report.Report, error) {
	snapshot, err := Job{ranks: sources}.readRanks()
	return snapshot.Report, err
}

func (j Job) readRanks() (Snapshot, error) {
	// Nearly all that is allocated is soon garbage, and Go's collector would otherwise take a third of the time.
	const gcPercent, maxHeap = 800, 256 * units.MiB
	defer debug.SetGCPercent(debug.SetGCPercent(gcPercent))
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(maxHeap))
	var isBeingWritten atomic.Bool
	tasks, failures := readTasks(j.ranks, func(path string) (*report.Report, error) {
		rank, err := Job{Path: path}.Read()
		if rank.IsBeingWritten {
			isBeingWritten.Store(true)
		}
		return rank.Report, err
	})
	tasks = slices.DeleteFunc(tasks, func(task *ranks.Task) bool { return task == nil })
	failures = slices.DeleteFunc(failures, func(err error) bool { return err == nil })
	if len(tasks) == 0 {
		return Snapshot{}, failures[len(failures)-1]
	}
	merged := ranks.NewJob(tasks)
	lead, err := Job{Path: merged.Lead.Path}.Read()
	if err != nil {
		return Snapshot{}, err
	}
	r := merged.Report(lead.Report)
	r.Conditions.Folder = j.beside
	r.Conditions.Folder.Unread = slices.Concat(j.beside.Unread, failures)
	return Snapshot{wording.Complete(r), lead.Recording, isBeingWritten.Load()}, nil
}
