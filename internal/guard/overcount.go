package guard

import (
	"time"

	"whymem/internal/procfs"
)

const (
	// An exact measurement is due when this share of the room may have gone unseen.
	unseenShare = 0.25
	// However few of the last faults copied a page, this share of the next ones is taken to.
	leastYield = 1.0 / 16
	// It holds up the job's mmap calls, so it rests for this many times as long as it took.
	restFactor = 3
)

// surveyor measures what summed RSS counts twice. That takes 12 ms a GiB, so it runs beside the readings; between
// measurements they err on the low side, and so never stop a job for pages that it shares.
type surveyor struct {
	results  chan survey
	running  bool
	restTill time.Time
	// unmeasured is what the running measurement is to settle, and yield how much of that was real the last time.
	unmeasured int64
	yield      float64
}

type survey struct {
	over map[*member]procfs.Overcount
	took time.Duration
}

func newSurveyor() *surveyor { return &surveyor{results: make(chan survey, 1)} }

// consider starts a measurement if one is due. summed is the most that the job could be using.
func (s *surveyor) consider(f *family, summed, limit, room int64) {
	isFirst := s.yield == 0
	if s.running || time.Now().Before(s.restTill) || float64(summed) < (1-reliefShare)*float64(limit) ||
		(!isFirst && s.yield*float64(f.unmeasured) <= unseenShare*float64(max(room, smallestReserve))) {
		return
	}
	s.running, s.unmeasured, f.unmeasured = true, f.unmeasured, 0
	pids := make(map[*member]int, len(f.members))
	for pid, m := range f.members {
		pids[m] = pid
	}
	go func(proc *procfs.FS) {
		began, over := time.Now(), map[*member]procfs.Overcount{}
		for m, pid := range pids {
			if measured, err := proc.Process(pid).Overcount(); err == nil {
				over[m] = measured
			}
		}
		s.results <- survey{over, time.Since(began)}
	}(procfs.New(f.proc.Root))
}

// take applies a finished measurement.
func (s *surveyor) take(result survey) {
	var surprise int64
	for m, over := range result.over {
		surprise += m.over.Anon + m.over.Lazy - over.Anon - over.Lazy
		m.over = over
	}
	s.yield = min(max(float64(surprise)/float64(max(s.unmeasured, 1)), leastYield), 1)
	s.running, s.restTill = false, time.Now().Add(restFactor*result.took)
}
