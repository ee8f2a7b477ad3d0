package top

import (
	"time"

	"whymem/internal/app/load"
	"whymem/internal/view/text"
)

// ranksFeed follows a folder with a recording for each rank. It reads the folder anew each time, since ranks start at
// different times, and since the recordings of a large job do not fit in memory together.
type ranksFeed struct {
	folder    string
	snapshot  load.Snapshot
	notBefore time.Time
}

func (f *ranksFeed) update() error {
	began := time.Now()
	if began.Before(f.notBefore) {
		return nil
	}
	err := f.read()
	if err == nil && !f.snapshot.IsBeingWritten {
		err = f.read() // a rank may have written its last line and gone since it was read
	}
	f.notBefore = nextDiagnosis(began)
	return err
}

func (f *ranksFeed) read() error {
	job, err := load.Find(f.folder)
	if err == nil {
		f.snapshot, err = job.Read()
	}
	return err
}

func (f *ranksFeed) latest() text.Live {
	return text.Live{Report: f.snapshot.Report, Recording: f.snapshot.Recording, IsOver: !f.snapshot.IsBeingWritten}
}

func (f *ranksFeed) path() string { return f.folder }
func (f *ranksFeed) close()       {}
