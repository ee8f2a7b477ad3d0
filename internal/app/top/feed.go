package top

import (
	"os"
	"time"

	"whymem/internal/app/load"
	"whymem/internal/app/session"
	"whymem/internal/view/text"
)

const (
	// Diagnosis goes through the whole run, and is put off while it would take more than this share of a core.
	diagnosisShare = 0.02
	// A recorder writes at least this often, so a file that is unchanged for longer has none.
	recorderSilence = 2500 * time.Millisecond
	pollEvery       = 20 * time.Millisecond
)

// feed is a job that top follows.
type feed interface {
	// update reads what is new, and latest returns the result without a footer.
	update() error
	latest() text.Live
	// path gives whymem report the same job. It is "" for a job that is watched from outside.
	path() string
	close()
}

// openFeed takes a number for a PID, unless a file or folder has that name.
func openFeed(given string) (feed, error) {
	pid, isPID := session.ParsePID(given)
	if _, err := os.Stat(given); err == nil || !isPID {
		return followPath(given)
	}
	target, err := session.FindTarget(pid)
	switch {
	case err != nil:
		return nil, err
	case target.Recording != "":
		return followFile(load.Job{Path: target.Recording})
	default:
		return followTarget(target)
	}
}

// followPath follows the job that whymem report would choose.
func followPath(given string) (feed, error) {
	newest, err := load.Newest(given)
	if err != nil {
		return nil, err
	}
	if newest != given {
		awaitFirstWrite(newest)
	}
	job, err := load.Find(given)
	switch {
	case err != nil:
		return nil, err
	case job.HasRanks():
		return &ranksFeed{folder: given}, nil
	default:
		return followFile(job)
	}
}

// awaitFirstWrite keeps a job that is just starting from being passed over for an older one.
func awaitFirstWrite(path string) {
	for deadline := time.Now().Add(recorderSilence); time.Now().Before(deadline); time.Sleep(pollEvery) {
		if info, err := os.Stat(path); err != nil || info.Size() > 0 {
			return
		}
	}
}

// nextDiagnosis is the earliest time for another diagnosis, after one that has just ended.
func nextDiagnosis(began time.Time) time.Time {
	return began.Add(time.Duration(float64(time.Since(began)) / diagnosisShare))
}
