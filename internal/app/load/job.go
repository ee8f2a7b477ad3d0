package load

import (
	"errors"
	"io/fs"
	"path/filepath"

	"whymem/internal/analysis/diagnose"
	"whymem/internal/analysis/ranks"
	"whymem/internal/analysis/report"
	"whymem/internal/app/folder"
	"whymem/internal/record"
	"whymem/internal/sys/procfs"
	"whymem/internal/view/wording"
)

// Job is the recordings that one report is of.
type Job struct {
	// Path is the one recording, or the folder of the ranks.
	Path string

	ranks  []ranks.Source
	beside report.Folder
}

// Snapshot is a job as it was read at one moment.
type Snapshot struct {
	Report *report.Report
	// Recording is the one whose sizes and series the report has: of many ranks, the lead's.
	Recording *record.Recording
	// IsBeingWritten is set if the recording of any rank still grows.
	IsBeingWritten bool
}

// Find chooses the job that some files or folders stand for. Of several attempts, that is the latest.
func Find(given ...string) (Job, error) {
	if len(given) == 1 && !folder.Exists(given[0]) {
		path, err := Newest(given[0])
		return Job{Path: path}, err
	}
	sources, unread, err := listSources(given)
	if err != nil {
		return Job{}, err
	}
	attempts := ranks.Attempts(sources)
	latest := attempts[0]
	task, hasRank := record.TaskOf(latest[0].Header.Environment)
	if len(given) == 1 && !hasRank {
		latest = lastWritten(given[0], attempts)
	}
	if len(given) > 1 && len(attempts) > 1 && len(latest) == 1 {
		return Job{}, errors.New("these recordings are not the ranks of one job; to compare runs, use whymem diff")
	}
	job := Job{Path: latest[0].Path, beside: report.Folder{Unread: unread}}
	if len(latest) > 1 || task.Size > 1 {
		job.Path, job.ranks = filepath.Dir(job.Path), latest
		if len(given) == 1 {
			job.Path = given[0]
		}
	}
	if hasRank && len(attempts) > 1 && (len(latest) > 1 || len(attempts[1]) > 1) {
		previous := attempts[1][0]
		job.beside.Attempts = len(attempts)
		job.beside.Previous, job.beside.PreviousStart = filepath.Base(previous.Path), previous.Header.Started
	}
	return job, nil
}

// lastWritten chooses among jobs without ranks. The one that began last may not be it, if a long one still runs.
func lastWritten(dir string, attempts [][]ranks.Source) []ranks.Source {
	newest, _ := Newest(dir)
	for _, attempt := range attempts {
		if len(attempt) == 1 && attempt[0].Path == newest {
			return attempt
		}
	}
	return attempts[0]
}

// HasRanks reports whether each rank of the job has a recording of its own, so that Path is a folder.
func (j Job) HasRanks() bool { return len(j.ranks) > 0 }

// Read reads the job's recordings and diagnoses them.
func (j Job) Read() (Snapshot, error) {
	if j.HasRanks() {
		return j.readRanks()
	}
	return j.readOne(record.Ample)
}

// Report diagnoses the one recording of a job without ranks, for a caller that has read it already.
func (j Job) Report(recording *record.Recording, liveness diagnose.Liveness) *report.Report {
	r := ranks.Diagnose(recording, liveness)
	r.Conditions.Folder = j.beside
	return wording.Complete(r)
}

func (j Job) readOne(room record.MemoryBudget) (Snapshot, error) {
	recording, err := record.OpenWithin(j.Path, room)
	if errors.Is(err, fs.ErrPermission) {
		err = errPrivate(j.Path)
	}
	if err != nil {
		return Snapshot{}, err
	}
	proc := procfs.New("/proc")
	defer proc.Close()
	liveness := Liveness(proc, recording)
	return Snapshot{j.Report(recording, liveness), recording, liveness.Recorder && !recording.IsComplete()}, nil
}
