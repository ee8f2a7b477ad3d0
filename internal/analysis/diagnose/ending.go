package diagnose

import (
	"maps"
	"math"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"whymem/internal/analysis/ledger"
	"whymem/internal/limit"
	"whymem/internal/record"
	"whymem/internal/units"
)

const (
	// A job that is cut off with less than this share of a limit left was most likely killed for it.
	nearLimitShare = 0.05
	// A killed recording can be this many seconds behind, in which a growing job gets nearer still.
	unrecordedSeconds = 2.0
	// A shell gives the status of a command that a signal ended as this plus the signal.
	shellSignalBase = 128
)

// death is what is known of a job's having been ended for its memory.
type death struct {
	ofMemory bool
	// limit is the one that it met.
	limit *limit.Limit
	// sentence says how the job ended, unless that was unremarkable.
	sentence string
	// victim is the process whose OOM kill ended the job, if that is known.
	victim *Victim
}

func diedAt(met *limit.Limit, sentence string) death {
	return death{ofMemory: true, limit: met, sentence: sentence}
}

func describeJob(l *ledger.Ledger, liveness Liveness) (Job, death) {
	job := Job{
		Command: orEmpty(l.Header.Command), DurationSeconds: l.Duration(), End: Unknown, Host: l.Header.Host,
		Remedies: orEmpty(l.Header.Remedies), Environment: map[string]string{}, Versions: maps.Clone(l.Packages),
	}
	maps.Copy(job.Environment, l.Header.Environment)
	for _, sample := range l.Samples {
		job.MostProcesses = max(job.MostProcesses, len(sample.Processes))
	}
	for _, id := range slices.Sorted(maps.Keys(l.Processes)) {
		if version := l.Processes[id].Python; version != "" {
			job.Versions["python"] = version
		}
	}
	stop := actionOf(l, record.Signaled)
	job.CutShort = stop != nil && stop.Limit == nil
	job.Attached = attachmentOf(l)
	switch {
	case l.Departure != nil:
		var died death
		job.End, died = departed(l)
		return job, died
	case l.End == nil && liveness.Recorder:
		job.End = Running
		return job, death{}
	case stop != nil && stop.Limit != nil && (l.End != nil || !liveness.Job):
		job.End = StoppedAtLimit
		return job, stoppedAt(l, stop)
	case l.End == nil && liveness.Job:
		job.End = Running
		return job, death{sentence: "whymem was killed, and the job runs on unrecorded"}
	case l.End == nil:
		return job, cutOff(l)
	case l.End.Signal != 0:
		job.End, job.Signal = Signaled, unix.SignalName(syscall.Signal(l.End.Signal))
	default:
		job.End, job.ExitCode = Exited, &l.End.Code
	}
	if job.CutShort {
		return job, death{sentence: "whymem ended the job after " + units.Duration(stop.Time) + ", as --for asked"}
	}
	died := ended(l, job)
	if l.End.Signal == int(syscall.SIGKILL) && endsWithOOMKill(l, died.victim) {
		job.End = OOMKilled
	}
	return job, died
}

// lastMoments returns the first sample of the job's last moments. With a victim they begin before its kill, since a slow
// death leaves plenty of room.
func lastMoments(l *ledger.Ledger, victim *Victim) int {
	end := l.Times[len(l.Times)-1]
	if victim != nil {
		end = min(end, victim.KilledAt)
	}
	return l.Index(end - unrecordedSeconds)
}

// tightestLimit returns the limit with the least room in the job's last moments, and whether that was next to none.
func tightestLimit(l *ledger.Ledger, victim *Victim, wanted func(limit.Limit) bool) (tightest *limit.Limit, isNear bool) {
	least := math.Inf(1)
	for _, applied := range l.Header.Limits {
		if !wanted(applied) || len(l.Times) == 0 {
			continue
		}
		usage, last := usageOf(l, applied), len(l.Times)-1
		recent := lastMoments(l, victim)
		// Only a recording that was cut off is behind; otherwise allow for the time since the last sample.
		unseen := l.Duration() - l.Times[last]
		if !l.IsComplete() {
			unseen = unrecordedSeconds / 2
		}
		rate := max(usage[last]-usage[recent], 0) / max(l.Times[last]-l.Times[recent], unrecordedSeconds/2)
		for at := recent; at <= last; at++ {
			room := headroomOf(l, applied, usage, at)
			if applied.Kind == limit.SharedMemory && l.End != nil {
				room = min(room, float64(applied.Bytes-l.End.ShmUsed))
			}
			if room -= rate * min(unseen, unrecordedSeconds); room < least {
				least, tightest = room, &applied
			}
		}
	}
	return tightest, tightest != nil && least <= nearLimitShare*float64(tightest.Bytes)
}

// limitMet is tightestLimit among those that can kill. One that is known and near comes before one that is assumed.
func limitMet(l *ledger.Ledger, victim *Victim) (met *limit.Limit, isNear bool) {
	if met, isNear = tightestLimit(l, victim, func(applied limit.Limit) bool { return applied.CanKill() && !applied.IsAssumed }); isNear {
		return met, true
	}
	return tightestLimit(l, victim, limit.Limit.CanKill)
}

// unseenStepLimit adds to a sentence that rules out the known limits. No variable shows a step's own --mem.
func unseenStepLimit(l *ledger.Ledger) string {
	isOfJob := func(applied limit.Limit) bool { return applied.IsPolled() && !applied.IsOfStep }
	if l.Header.Environment["SLURM_STEP_ID"] == "" || !slices.ContainsFunc(l.Header.Limits, isOfJob) {
		return ""
	}
	return "; if srun gave this step a --mem of its own, Slurm may have killed it for that"
}

func cutOff(l *ledger.Ledger) death {
	victims := victimsOf(l)
	fatal := fatalOf(victims, l.Duration())
	switch met, isNear := limitMet(l, fatal); {
	case isNear && met.IsAssumed && fatal == nil:
		return diedAt(met, "the recording stops without an end: the job and whymem were killed, perhaps for "+met.Phrase())
	case isNear:
		return death{true, met, "the recording stops at " + met.Phrase() + ", so the job and whymem were most likely killed for it", fatal}
	case fatal != nil:
		return death{true, met, "the recording stops as the kernel killed a process for lack of memory, most likely " + fatal.name, fatal}
	case len(victims) > 0:
		return death{sentence: "the recording stops without an end; earlier, the kernel killed a process for memory, most likely " + victims[0].name}
	default:
		return death{sentence: "the recording stops without an end, far from any limit: whymem was killed, or its machine went down" + unseenStepLimit(l)}
	}
}

func ended(l *ledger.Ledger, job Job) death {
	end := l.End
	signal := syscall.Signal(end.Signal)
	if end.Code > shellSignalBase {
		signal = syscall.Signal(end.Code - shellSignalBase)
	}
	failed := end.Code != 0 || end.Signal != 0
	victims := victimsOf(l)
	fatal := fatalOf(victims, end.Time)
	met, isNear := limitMet(l, fatal)
	shm, isFull := tightestLimit(l, nil, func(applied limit.Limit) bool { return applied.Kind == limit.SharedMemory })
	usesShm := l.Sum(l.Select(ledger.Shared)).Peak() > 0
	switch {
	case signal == syscall.SIGKILL && endsWithOOMKill(l, fatal):
		return death{true, met, "the kernel killed the job for lack of memory", fatal}
	case len(victims) > 0 && (failed || isNear):
		return death{true, met, "the kernel killed " + victims[0].name + " for lack of memory", fatal}
	case len(victims) > 0:
		return death{sentence: "the kernel killed a process for lack of memory while the job ran, perhaps " + victims[0].name}
	case signal == syscall.SIGKILL && isNear && met.IsAssumed:
		return diedAt(met, "the job was killed, perhaps for "+met.Phrase())
	case signal == syscall.SIGKILL && isNear:
		return diedAt(met, "the job was killed at "+met.Phrase())
	case failed && isFull && (usesShm || signal == syscall.SIGBUS):
		return diedAt(shm, "the job failed with /dev/shm full")
	case failed && wasRefused(l):
		return death{ofMemory: true, sentence: "the job failed when a request for " + units.Bytes(l.Refusal.Bytes) + " was refused"}
	case end.Signal != 0 && signal == syscall.SIGKILL:
		return death{sentence: "the job was ended by SIGKILL, far from any limit that whymem could see" + unseenStepLimit(l)}
	case end.Signal != 0:
		return death{sentence: "the job was ended by " + job.Signal}
	default:
		return death{}
	}
}

// wasRefused reports whether malloc refused the job so shortly before its end that only the unwinding lay between.
func wasRefused(l *ledger.Ledger) bool {
	const unwindingSeconds = 10
	isOwnDoing := l.End != nil && slices.Contains([]syscall.Signal{0, syscall.SIGABRT, syscall.SIGSEGV}, syscall.Signal(l.End.Signal))
	return isOwnDoing && l.Refusal != nil && l.End.Time-l.Refusal.Time <= unwindingSeconds
}

// endsWithOOMKill needs no victim for a kill just before the end, since the job may have died before its first sample.
func endsWithOOMKill(l *ledger.Ledger, fatal *Victim) bool {
	return fatal != nil || l.End.OOMKills > killsBefore(l, l.End.Time-killLag)
}

func killsBefore(l *ledger.Ledger, time float64) int64 {
	if len(l.Times) == 0 || time < l.Times[0] {
		return 0
	}
	return l.Samples[l.Index(time)].OOMKills
}
