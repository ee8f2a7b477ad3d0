package guard

import (
	"time"

	"whymem/internal/fault"
	"whymem/internal/sys/procfs"
)

const (
	// An exact measurement is due when this share of the headroom may have gone unseen.
	unseenShare = 0.25
	// At least this share of new faults is assumed to copy a page, even if fewer of the last ones did.
	minYield = 1.0 / 16
	// It holds up the job's mmap calls, so the next waits for this many times as long as it took.
	restFactor = 3
)

// surveyor measures what summed RSS counts twice, and what the kernel may drop. That takes 12 ms a GiB, so it runs
// beside the readings; between measurements they err on the low side, and so never stop a job for pages that it shares.
type surveyor struct {
	results chan survey
	running bool
	// ended and took are of the last measurement, and lowest is the least that the family has had since it began.
	ended  time.Time
	took   time.Duration
	lowest int64
	// unmeasured is what the running measurement is to settle, and yield how much of that was real the last time.
	unmeasured int64
	yield      float64
}

type survey struct {
	found map[*member]measurement
	took  time.Duration
}

type measurement struct {
	over      procfs.Overcount
	thread    int
	wasForked bool
}

func newSurveyor() *surveyor { return &surveyor{results: make(chan survey, 1)} }

// isDue reports whether the figures may be off by a notable number of bytes, and the wait is over.
func (s *surveyor) isDue(unmeasured int64, all totals, notable float64) bool {
	rests := float64(time.Since(s.ended)) / float64(restFactor*s.took)
	switch {
	case s.yield == 0:
		return true // the first
	case s.yield > minYield && unseenShare*s.yield*float64(unmeasured) > notable:
		return true // pages are being copied, and may have taken all the headroom
	case float64(all.anon-s.lowest) > notable: // MADV_FREE shows in no counter, and may have made the headroom for this
		return rests >= 1
	case s.yield*float64(unmeasured) > notable:
		return rests >= 1
	default:
		// What is unlikely is looked for more rarely. Lazy pages are taken back into use without a fault.
		return float64(unmeasured+all.over.Lazy) > notable && rests*minYield >= 1
	}
}

// consider starts a measurement if one is due.
func (s *surveyor) consider(f *family, all totals, notable float64) {
	s.lowest = min(s.lowest, all.anon)
	if s.running || len(f.snapshots()) > 0 || !s.isDue(f.unmeasured, all, notable) {
		return
	}
	s.running, s.lowest, s.unmeasured, f.unmeasured = true, all.anon, f.unmeasured, 0
	found := make(map[*member]measurement, len(f.members))
	for _, m := range f.members {
		found[m] = measurement{thread: m.thread, wasForked: m.stat.Forked}
	}
	go func(proc *procfs.FS) {
		began := time.Now()
		defer fault.Handle(func(error) { s.results <- survey{took: time.Since(began)} }) // as if nothing could be read
		for m, entry := range found {
			var err error
			entry.over, err = proc.Process(entry.thread).Overcount()
			// A thread that is ending reads as empty, while the others may still show the memory.
			found[m] = entry
			if err != nil || entry.over == (procfs.Overcount{}) {
				delete(found, m)
			}
		}
		s.results <- survey{found, time.Since(began)}
	}(procfs.New(f.proc.Root))
}

// take applies a finished measurement.
func (s *surveyor) take(f *family, result survey) {
	if len(f.snapshots()) > 0 { // one that began meanwhile made the job's pages look shared
		f.unmeasured, s.running = f.unmeasured+s.unmeasured, false
		return
	}
	var surprise int64
	for m, found := range result.found {
		if found.wasForked != m.stat.Forked {
			continue // of the program that it was before
		}
		if parent := f.members[m.stat.Parent]; parent != nil && m.stat.Forked && m.handle.BorrowsMemoryOf(parent.handle) {
			found.over = procfs.Overcount{Anon: m.status.Anon}
		}
		surprise += m.over.Anon + m.over.Lazy - found.over.Anon - found.over.Lazy
		m.over = found.over
	}
	s.yield = min(max(float64(surprise)/float64(max(s.unmeasured, 1)), minYield), 1)
	s.running, s.ended, s.took = false, time.Now(), result.took
}
