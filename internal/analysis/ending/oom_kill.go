package ending

import (
	"cmp"
	"slices"

	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/report"
	"whymem/internal/limit"
	"whymem/internal/record"
	"whymem/internal/units"
)

// The kernel counts an OOM kill when it sends SIGKILL. The victim is still listed, with its last figures, for as long
// as it takes to give its memory back, or to get out of a driver. The count may be the whole machine's, so a kill is
// taken for a process's only if it was counted while that process was dying.
const (
	// killLag is how many seconds may pass before a death shows: the kernel's OOM reaper waits that long.
	killLag = 2.0
	// A process's memory has gone back once this share has. Others take some of it as it comes.
	returnedShare = 0.5
	// A fall of more than this many times its size is some other program's.
	largestOwnFall = 2
	// A process has lost its memory if all that is in use is less than this share of its figure. The rest allows for
	// counters that lag.
	staleShare = 0.9
	// The kernel frees several GiB a second. Even a throttled process frees more than this, and drift is less.
	slowestReturn = 64 * units.MiB
)

// lifetime is a process's figures in each sample that lists it.
type lifetime struct {
	first  int
	usages []record.Usage
}

func (p *lifetime) last() int { return p.first + len(p.usages) - 1 }

// killFinder matches the rises of the count of OOM kills with the processes that died.
type killFinder struct {
	*ledger.Ledger
	// samples ends with one for the end of the job, if that was recorded. private is the job's memory in each.
	samples   []record.Sample
	private   []int64
	lifetimes map[int]*lifetime
}

// victimsOf returns, for each rise of the count of OOM kills, the largest process that was dying then.
func victimsOf(l *ledger.Ledger) (victims []report.Victim) {
	f := killFinder{Ledger: l, samples: l.Samples}
	if l.End != nil {
		f.samples = append(slices.Clip(f.samples), record.Sample{Time: l.End.Time, Machine: l.End.Machine})
	} else if left := l.Departure; left != nil && !left.JobRuns {
		f.samples = append(slices.Clip(f.samples), record.Sample{Time: left.Time, Machine: left.Machine})
	}
	if !slices.ContainsFunc(f.samples, func(s record.Sample) bool { return s.OOMKills > 0 }) {
		return nil
	}
	f.index()
	dyingSince := map[int]float64{}
	for id, p := range f.lifetimes {
		if since, died := f.dyingSince(p); died && l.Members[id] != nil {
			dyingSince[id] = since
		}
	}
	for i := 1; i < len(f.samples); i++ {
		if f.samples[i].OOMKills <= f.samples[i-1].OOMKills {
			continue
		}
		var largest record.Usage
		for _, usage := range f.samples[i-1].Processes {
			if since, died := dyingSince[usage.ID]; died && f.samples[i].Time >= since-killLag && usage.Anon > largest.Anon {
				largest = usage
			}
		}
		if largest.Anon > 0 {
			member, gone := l.Members[largest.ID], min(f.lifetimes[largest.ID].last()+1, len(f.samples)-1)
			victims = append(victims, report.Victim{
				Process: largest.ID, KilledAt: f.samples[i].Time, GoneAt: f.samples[gone].Time,
				PID: member.PID, Command: member.Group.Command, Bytes: largest.Anon,
			})
		}
	}
	return victims
}

// fatalOf returns the victim that went only as the recording ended, or nil.
func fatalOf(victims []report.Victim, end float64) *report.Victim {
	if at := slices.IndexFunc(victims, func(v report.Victim) bool { return v.GoneAt >= end-killLag }); at >= 0 {
		return &victims[at]
	}
	return nil
}

func privateOf(usage record.Usage) int64 { return usage.Anon - usage.Inherited + usage.Copied }

func (f *killFinder) index() {
	f.private, f.lifetimes = make([]int64, len(f.samples)), map[int]*lifetime{}
	for i, sample := range f.samples {
		for _, usage := range sample.Processes {
			f.private[i] += privateOf(usage)
			p := f.lifetimes[usage.ID]
			if p == nil || p.last() != i-1 {
				p = &lifetime{first: i}
				f.lifetimes[usage.ID] = p
			}
			p.usages = append(p.usages, usage)
		}
	}
}

// dyingSince returns the earliest time at which a process is known to have been on its way out, if it ever was.
func (f *killFinder) dyingSince(p *lifetime) (since float64, died bool) {
	// A killed process faults no more. It may have been read just before the kill, so one sample more is allowed.
	idle := len(p.usages) - 1
	for idle > 0 && p.usages[idle-1].Faults == p.usages[idle].Faults {
		idle--
	}
	idle = max(idle-1, 0)
	held := privateOf(slices.MaxFunc(p.usages[idle:], func(a, b record.Usage) int { return cmp.Compare(a.Anon, b.Anon) }))
	earliest, at := p.first+idle, p.last()

	died = at < len(f.samples)-1
	if held < slowestReturn*killLag { // it dies at once, and is lost in the drift of the totals
		return f.samples[at].Time, died
	}
	if died {
		at = f.halfReturnedAt(p, earliest, held)
	}
	if stale := f.staleSince(p, earliest, held); stale >= 0 {
		at, died = min(at, stale), true
	}
	for at > earliest && f.isReturning(p, at) {
		at--
	}
	return f.samples[f.stuckSince(earliest, at, held)].Time, died
}

// halfReturnedAt returns the sample by which a process that is gone had given back half of its memory. It looks back
// from the end: an earlier fall, before the process's own, was another's.
func (f *killFinder) halfReturnedAt(p *lifetime, earliest int, held int64) int {
	after, isKnown := f.inUseWith(p, p.last()+1)
	for at := p.last(); isKnown && at >= earliest; at-- {
		before, ok := f.inUseWith(p, at)
		if fall := before - after; !ok || fall > largestOwnFall*held {
			break
		} else if float64(fall) >= returnedShare*float64(held) {
			return min(at+1, p.last())
		}
	}
	return p.last()
}

// staleSince returns the sample from which a process's figure is more than all that is in use, or -1.
func (f *killFinder) staleSince(p *lifetime, earliest int, held int64) int {
	for at := p.last(); at >= earliest; at-- {
		inUse, isKnown := f.inUseWith(p, at)
		fits := float64(inUse) >= staleShare*float64(held)
		if !isKnown || fits && at == p.last() {
			break
		} else if fits {
			return at + 1
		}
	}
	return -1
}

// isReturning reports whether memory went back between a sample and the one before.
func (f *killFinder) isReturning(p *lifetime, at int) bool {
	before, wasKnown := f.inUseWith(p, at-1)
	after, isKnown := f.inUseWith(p, at)
	return wasKnown && isKnown && float64(before-after) >= slowestReturn*(f.samples[at].Time-f.samples[at-1].Time)
}

// stuckSince goes back from a sample to a kill whose victim had yet to die: no room had been made since, no process had
// gone, and none was larger than the one that held this much. Without such a kill it returns the same sample.
func (f *killFinder) stuckSince(earliest, from int, held int64) int {
	for at := from - 1; at >= max(earliest, 1) && f.isAtLimit(f.samples[at]); at-- {
		before, sample := f.samples[at-1], f.samples[at]
		isLarger := func(usage record.Usage) bool { return privateOf(usage) > held }
		if len(sample.Processes) < len(before.Processes) || slices.ContainsFunc(sample.Processes, isLarger) {
			break
		}
		if sample.OOMKills > before.OOMKills {
			return at
		}
	}
	return from
}

func (f *killFinder) isAtLimit(sample record.Sample) bool {
	return slices.ContainsFunc(f.Header.Limits, func(applied limit.Limit) bool {
		room := sample.Available
		if applied.IsOfCgroup() && sample.Charged > 0 {
			room = applied.Bytes - sample.Charged + sample.Reclaimable
		} else if applied.Kind != limit.RAM || room == 0 {
			return false
		}
		return applied.CanKill() && float64(room) <= limit.NearShare*float64(applied.Bytes)
	})
}

// inUseWith is what the cgroup, or else the machine, has in use at a sample, less the job's other processes.
func (f *killFinder) inUseWith(p *lifetime, at int) (bytes int64, isKnown bool) {
	listed := at
	if at == len(f.Samples) && f.End != nil && f.End.Left > 0 {
		listed-- // the end lists no process, though some are left
	}
	others := f.private[listed]
	if listed <= p.last() {
		others -= privateOf(p.usages[listed-p.first])
	}
	sample := f.samples[at]
	if sample.Charged > 0 {
		return sample.Charged - sample.Reclaimable - others, true
	}
	ram := slices.IndexFunc(f.Header.Limits, func(applied limit.Limit) bool { return applied.Kind == limit.RAM })
	if ram < 0 || sample.Available == 0 {
		return 0, false
	}
	return f.Header.Limits[ram].Bytes - sample.Available - others, true
}
