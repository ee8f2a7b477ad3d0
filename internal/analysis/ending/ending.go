// Package ending says how a job ended, and whether that was for its memory.
package ending

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/report"
	"whymem/internal/limit"
	"whymem/internal/record"
)

const (
	// A killed recording can be this many seconds behind, in which a growing job gets nearer still.
	unrecordedSeconds = 2.0
	// A shell gives the status of a command that a signal ended as this plus the signal.
	shellSignalBase = 128
)

// Liveness is what the reader knows beyond the recording: whether whymem and the job still run.
type Liveness struct{ Recorder, Job bool }

// Describe says what was run and how it ended.
func Describe(l *ledger.Ledger, liveness Liveness) report.Job {
	job := report.Job{
		Command: report.OrEmpty(l.Header.Command), DurationSeconds: l.Duration(), End: report.Unknown, Host: l.Header.Host,
		Remedies: report.OrEmpty(l.Header.Remedies), Environment: map[string]string{}, Versions: maps.Clone(l.Packages),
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
	stop := l.FirstAction(record.Signaled)
	job.CutShort = stop != nil && stop.Limit == nil
	if attached := l.Header.Attached; attached != nil {
		job.Attached = &report.Attachment{AgeSeconds: attached.Age, IsComplete: l.Departure != nil, IsInjected: attached.Injected}
		for _, id := range slices.Sorted(maps.Keys(l.Processes)) {
			if p := l.Processes[id]; p.NoProbe != "" && !p.Probed {
				job.Attached.NotEntered = append(job.Attached.NotEntered, fmt.Sprintf("process %d (%s): %s", p.PID, p.Program(), p.NoProbe))
			}
		}
	}
	switch {
	case l.Departure != nil:
		job.End, job.Death = departed(l)
	case l.End == nil && liveness.Recorder:
		job.End = report.Running
	case stop != nil && stop.Limit != nil && (l.End != nil || !liveness.Job):
		job.End, job.Death = report.StoppedAtLimit, report.Death{Kind: report.Stopped, OfMemory: true, Limit: stop.Limit, Killed: firstOf(victimsOf(l))}
	case l.End == nil && liveness.Job:
		job.End, job.Death = report.Running, report.Death{Kind: report.RecorderKilled}
	case l.End == nil:
		job.Death = cutOff(l)
	default:
		describeEnd(l, &job)
	}
	describeLoad(l, &job)
	job.OutOfMemory, job.WasStopped = job.Death.OfMemory, wasStopped(l, job)
	return job
}

func describeEnd(l *ledger.Ledger, job *report.Job) {
	if l.End.Signal != 0 {
		job.End, job.Signal = report.Signaled, unix.SignalName(syscall.Signal(l.End.Signal))
	} else {
		job.End, job.ExitCode = report.Exited, new(l.End.Code)
	}
	if job.CutShort {
		job.Death.Kind = report.OutOfTime
		return
	}
	job.Death = ended(l)
	if l.End.Signal == int(syscall.SIGKILL) && endsWithOOMKill(l, job.Death.Fatal) {
		job.End = report.OOMKilled
	}
}

// LastMoments returns the first sample of the job's last moments. With a victim they begin before its kill, since a slow
// death leaves plenty of room.
func LastMoments(l *ledger.Ledger, victim *report.Victim) int {
	end := l.Times[len(l.Times)-1]
	if victim != nil {
		end = min(end, victim.KilledAt)
	}
	return l.Index(end - unrecordedSeconds)
}

// tightestLimit returns the limit with the least room in the job's last moments, and whether that was next to none.
func tightestLimit(l *ledger.Ledger, victim *report.Victim, wanted func(limit.Limit) bool) (tightest *limit.Limit, isNear bool) {
	least := math.Inf(1)
	for _, applied := range l.Header.Limits {
		if !wanted(applied) || len(l.Times) == 0 {
			continue
		}
		usage, last := l.Usage(applied.Counts), len(l.Times)-1
		recent := LastMoments(l, victim)
		// Only a recording that was cut off is behind; otherwise allow for the time since the last sample.
		unseen := l.Duration() - l.Times[last]
		if !l.IsComplete() {
			unseen = unrecordedSeconds / 2
		}
		rate := max(usage[last]-usage[recent], 0) / max(l.Times[last]-l.Times[recent], unrecordedSeconds/2)
		for at := recent; at <= last; at++ {
			room := l.Headroom(applied, usage, at)
			if applied.Kind == limit.SharedMemory && l.End != nil {
				room = min(room, float64(applied.Bytes-l.End.ShmUsed))
			}
			room -= rate * min(unseen, unrecordedSeconds)
			if room < least {
				least, tightest = room, &applied
			}
		}
	}
	return tightest, tightest != nil && least <= limit.NearShare*float64(tightest.Bytes)
}

// limitReached is tightestLimit among those that can kill. One that is known and near comes before one that is assumed.
func limitReached(l *ledger.Ledger, victim *report.Victim) (reached *limit.Limit, isNear bool) {
	reached, isNear = tightestLimit(l, victim, func(applied limit.Limit) bool { return applied.CanKill() && !applied.IsAssumed })
	if isNear {
		return reached, true
	}
	return tightestLimit(l, victim, limit.Limit.CanKill)
}

// mayHaveStepLimit is true where the known limits do not rule out a kill: no variable shows a step's own --mem.
func mayHaveStepLimit(l *ledger.Ledger) bool {
	isOfJob := func(applied limit.Limit) bool { return applied.IsPolled() && !applied.IsOfStep }
	return l.Header.Environment["SLURM_STEP_ID"] != "" && slices.ContainsFunc(l.Header.Limits, isOfJob)
}

func firstOf(victims []report.Victim) *report.Victim {
	if len(victims) == 0 {
		return nil
	}
	return &victims[0]
}

func cutOff(l *ledger.Ledger) report.Death {
	victims := victimsOf(l)
	fatal := fatalOf(victims, l.Duration())
	switch reached, isNear := limitReached(l, fatal); {
	case isNear && reached.IsAssumed && fatal == nil:
		return report.Death{Kind: report.CutOffAtAssumedLimit, OfMemory: true, Limit: reached}
	case isNear:
		return report.Death{Kind: report.CutOffAtLimit, OfMemory: true, Limit: reached, Fatal: fatal}
	case fatal != nil:
		return report.Death{Kind: report.CutOffAtOOMKill, OfMemory: true, Limit: reached, Killed: fatal, Fatal: fatal}
	case len(victims) > 0:
		return report.Death{Kind: report.CutOffAfterOOMKill, Killed: firstOf(victims)}
	default:
		return report.Death{Kind: report.CutOff, MayHaveStepLimit: mayHaveStepLimit(l)}
	}
}

// SignalOf is the signal that ended the command, or the program that its shell ran; or 0.
func SignalOf(end *record.End) syscall.Signal {
	return syscall.Signal(max(end.Signal, end.Code-shellSignalBase, 0))
}

func ended(l *ledger.Ledger) report.Death {
	signal, failed := SignalOf(l.End), l.End.Code != 0 || l.End.Signal != 0
	victims := victimsOf(l)
	fatal := fatalOf(victims, l.End.Time)
	reached, isNear := limitReached(l, fatal)
	shm, isFull := tightestLimit(l, nil, func(applied limit.Limit) bool { return applied.Kind == limit.SharedMemory })
	usesShm := l.Sum(l.Select(ledger.Shared)).Peak() > 0
	switch {
	case signal == syscall.SIGKILL && endsWithOOMKill(l, fatal):
		return report.Death{Kind: report.OOMKill, OfMemory: true, Limit: reached, Fatal: fatal}
	case len(victims) > 0 && (failed || isNear):
		return report.Death{Kind: report.ProcessOOMKill, OfMemory: true, Limit: reached, Killed: firstOf(victims), Fatal: fatal}
	case len(victims) > 0:
		return report.Death{Kind: report.UnrelatedOOMKill, Killed: firstOf(victims)}
	case signal == syscall.SIGKILL && isNear:
		return report.Death{Kind: report.KilledAtLimit, OfMemory: true, Limit: reached}
	case failed && isFull && (usesShm || signal == syscall.SIGBUS):
		return report.Death{Kind: report.SharedMemoryFull, OfMemory: true, Limit: shm}
	case failed && WasRefused(l):
		return report.Death{Kind: report.Refused, OfMemory: true, RefusedBytes: l.Refusal.Bytes}
	case l.End.Signal == int(syscall.SIGKILL):
		return report.Death{Kind: report.Killed, MayHaveStepLimit: mayHaveStepLimit(l)}
	case l.End.Signal != 0:
		return report.Death{Kind: report.OtherSignal}
	default:
		return report.Death{}
	}
}

// departed says what had become of an attached job when whymem left. With no status to go by, only the kernel's count
// of OOM kills shows a death for memory: a job may well finish close to its limit.
func departed(l *ledger.Ledger) (report.Ending, report.Death) {
	left, victims := l.Departure, victimsOf(l)
	fatal := fatalOf(victims, left.Time)
	reached, isNear := limitReached(l, fatal)
	ending := report.Unknown
	if left.JobRuns {
		ending = report.Running
	}
	switch {
	case fatal != nil && !left.JobRuns:
		return report.OOMKilled, report.Death{Kind: report.LikelyOOMKill, OfMemory: true, Limit: reached, Killed: fatal, Fatal: fatal}
	case len(victims) > 0 && isNear:
		return ending, report.Death{Kind: report.ProcessOOMKill, OfMemory: true, Limit: reached, Killed: firstOf(victims)}
	case len(victims) > 0:
		return ending, report.Death{Kind: report.UnrelatedOOMKill, Killed: firstOf(victims)}
	case left.JobRuns:
		return ending, report.Death{}
	case isNear:
		return ending, report.Death{Kind: report.EndedNearLimit, Limit: reached}
	default:
		return ending, report.Death{Kind: report.EndedWhileAttached}
	}
}

// HasFailed reports whether the job ended as an error ends one, and not by a signal from outside.
func HasFailed(end *record.End, job report.Job) bool {
	const minusOne = 255 // the status of exit(-1), which is no signal's
	if end == nil || job.Death.OfMemory || job.CutShort {
		return false
	}
	return SignalOf(end) == syscall.SIGABRT || end.Code > 0 && end.Code <= shellSignalBase || end.Code == minusOne
}

// WasRefused reports whether malloc refused the job so shortly before its end that only the unwinding lay between.
func WasRefused(l *ledger.Ledger) bool {
	const unwindingSeconds = 10
	isOwnDoing := l.End != nil && slices.Contains([]syscall.Signal{0, syscall.SIGABRT, syscall.SIGSEGV}, syscall.Signal(l.End.Signal))
	return isOwnDoing && l.Refusal != nil && l.End.Time-l.Refusal.Time <= unwindingSeconds
}

// endsWithOOMKill needs no victim for a kill just before the end, since the job may have died before its first sample.
func endsWithOOMKill(l *ledger.Ledger, fatal *report.Victim) bool {
	return fatal != nil || l.End.OOMKills > killsBefore(l, l.End.Time-killLag)
}

func killsBefore(l *ledger.Ledger, time float64) int64 {
	if len(l.Times) == 0 || time < l.Times[0] {
		return 0
	}
	return l.Samples[l.Index(time)].OOMKills
}
