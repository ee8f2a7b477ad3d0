package diagnose

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"whymem/internal/ledger"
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
	if died.ofMemory && l.End.OOMKills > 0 && l.End.Signal == int(syscall.SIGKILL) {
		job.End = OOMKilled
	}
	return job, died
}

// tightestLimit returns the limit with the least room in the job's last moments, and whether that was next to none.
func tightestLimit(l *ledger.Ledger, wanted func(limit.Limit) bool) (tightest *limit.Limit, isNear bool) {
	least := math.Inf(1)
	for _, applied := range l.Header.Limits {
		if !wanted(applied) || len(l.Times) == 0 {
			continue
		}
		usage, last := usageOf(l, applied), len(l.Times)-1
		recent := l.Index(l.Times[last] - unrecordedSeconds)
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

func canKill(applied limit.Limit) bool { return applied.Kind != limit.SharedMemory }

func cutOff(l *ledger.Ledger) death {
	if met, isNear := tightestLimit(l, canKill); isNear {
		return death{true, met, "the recording stops at " + met.Phrase() + ", so the job and whymem were most likely killed for it"}
	}
	if victim := victimOf(l); victim != "" {
		return death{sentence: "the recording stops without an end; earlier, the kernel killed a process for memory, most likely " + victim}
	}
	return death{sentence: "the recording stops without an end, far from any limit: whymem was killed, or its machine went down"}
}

func ended(l *ledger.Ledger, job Job) death {
	end := l.End
	signal := syscall.Signal(end.Signal)
	if end.Code > shellSignalBase {
		signal = syscall.Signal(end.Code - shellSignalBase)
	}
	failed := end.Code != 0 || end.Signal != 0
	met, isNear := tightestLimit(l, canKill)
	victim := victimOf(l)
	shm, isFull := tightestLimit(l, func(applied limit.Limit) bool { return !canKill(applied) })
	usesShm := l.Sum(l.Select(ledger.Shared)).Peak() > 0
	switch {
	case signal == syscall.SIGKILL && end.OOMKills > killsBefore(l, end.Time-unrecordedSeconds):
		return death{true, met, "the kernel killed the job for lack of memory"}
	case victim != "" && (failed || isNear):
		return death{true, met, "the kernel killed " + victim + " for lack of memory"}
	case victim != "":
		return death{sentence: "the kernel killed a process for lack of memory while the job ran, perhaps " + victim}
	case signal == syscall.SIGKILL && isNear:
		return death{true, met, "the job was killed at " + met.Phrase()}
	case failed && isFull && (usesShm || signal == syscall.SIGBUS):
		return death{true, shm, "the job failed with /dev/shm full"}
	case failed && wasRefused(l):
		return death{ofMemory: true, sentence: "the job failed when a request for " + units.Bytes(l.Refusal.Bytes) + " was refused"}
	case end.Signal != 0 && signal == syscall.SIGKILL:
		return death{sentence: "the job was ended by SIGKILL, far from any limit that whymem could see"}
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

func killsBefore(l *ledger.Ledger, time float64) int64 {
	if len(l.Times) == 0 || time < l.Times[0] {
		return 0
	}
	return l.Samples[l.Index(time)].OOMKills
}

// victimOf names the largest process that vanished as the count of OOM kills rose, or gives "". The count may be the
// whole machine's, so a rise with no such process is someone else's.
func victimOf(l *ledger.Ledger) string {
	samples := l.Samples
	if l.End != nil {
		samples = append(slices.Clip(samples), record.Sample{Time: l.End.Time, Machine: l.End.Machine})
	} else if left := l.Departure; left != nil && !left.JobRuns {
		samples = append(slices.Clip(samples), record.Sample{Time: left.Time, Machine: left.Machine})
	}
	for i := 1; i < len(samples); i++ {
		if samples[i].OOMKills <= samples[i-1].OOMKills {
			continue
		}
		// Freeing a large process's memory takes a moment.
		after := samples[min(l.Index(samples[i].Time+unrecordedSeconds)+1, len(samples)-1)]
		var victim record.Usage
		for _, usage := range samples[i-1].Processes {
			survives := slices.ContainsFunc(after.Processes, func(later record.Usage) bool { return later.ID == usage.ID })
			if !survives && usage.Anon > victim.Anon {
				victim = usage
			}
		}
		if member := l.Members[victim.ID]; member != nil && victim.Anon > 0 {
			return fmt.Sprintf("process %d (%s, %s)", member.PID, member.Team.Command, size(float64(victim.Anon)))
		}
	}
	return ""
}
