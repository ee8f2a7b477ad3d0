package wording

import (
	"fmt"
	"syscall"

	"golang.org/x/sys/unix"

	"whymem/internal/analysis/report"
	"whymem/internal/record"
	"whymem/internal/units"
)

const (
	stepLimitHint = "; if srun gave this step a --mem of its own, Slurm may have killed it for that"
	noStatus      = "; only its parent learns its status"
)

// Death says how the job ended, or gives "" if that was unremarkable.
func Death(r *report.Report) string {
	death := r.Job.Death
	var near, killed, hint string
	if death.Limit != nil {
		near = death.Limit.Phrase()
	}
	if victim := death.Killed; victim != nil {
		killed = fmt.Sprintf("process %d (%s, %s)", victim.PID, victim.Command, units.Bytes(victim.Bytes))
	}
	if death.MayHaveStepLimit {
		hint = stepLimitHint
	}
	switch death.Kind {
	case report.OOMKill:
		return "the kernel killed the job for lack of memory"
	case report.LikelyOOMKill:
		return "the kernel most likely killed " + killed + " for lack of memory"
	case report.ProcessOOMKill:
		return "the kernel killed " + killed + " for lack of memory"
	case report.UnrelatedOOMKill:
		if r.Job.Attached != nil {
			return "the kernel killed a process for lack of memory while whymem watched, perhaps " + killed
		}
		return "the kernel killed a process for lack of memory while the job ran, perhaps " + killed
	case report.KilledAtLimit:
		if death.Limit.IsAssumed {
			return "the job was killed, perhaps for " + near
		}
		return "the job was killed at " + near
	case report.Killed:
		return "the job was ended by SIGKILL, far from any limit that whymem could see" + hint
	case report.OtherSignal:
		return "the job was ended by " + r.Job.Signal
	case report.SharedMemoryFull:
		return "the job failed with /dev/shm full"
	case report.Refused:
		return "the job failed when a request for " + units.Bytes(death.RefusedBytes) + " was refused"
	case report.Stopped:
		return stopped(r.Conditions.Stop, killed)
	case report.OutOfTime:
		return "whymem ended the job after " + units.Duration(r.Conditions.Stop.Time) + ", as --for asked"
	case report.LoadOver:
		return "whymem fix stopped the service after a load of " + units.Duration(r.Job.Load.ToSeconds-r.Job.Load.FromSeconds)
	case report.RecorderKilled:
		return "whymem was killed, and the job runs on unrecorded"
	case report.CutOff:
		return "the recording stops without an end, far from any limit: whymem was killed, its machine went down, or this is a partial copy" + hint
	case report.CutOffAtLimit:
		return "the recording stops at " + near + ", so the job and whymem were most likely killed for it"
	case report.CutOffAtAssumedLimit:
		return "the recording stops without an end: the job and whymem were killed, perhaps for " + near
	case report.CutOffAtOOMKill:
		return "the recording stops as the kernel killed a process for lack of memory, most likely " + killed
	case report.CutOffAfterOOMKill:
		return "the recording stops without an end; earlier, the kernel killed a process for memory, most likely " + killed
	case report.EndedWhileAttached:
		return "the job ended while whymem watched" + noStatus
	case report.EndedNearLimit:
		return "the job ended close to " + near + ", and may have been killed for it" + noStatus
	default:
		return ""
	}
}

func stopped(stop *record.Action, killed string) string {
	sentence := "the job was stopped at " + stop.Limit.Phrase()
	if stop.Used < stop.Limit.Bytes {
		sentence = fmt.Sprintf("the job was stopped at %s, before it reached %s", units.Bytes(stop.Used), stop.Limit.Phrase())
	}
	if killed != "" {
		sentence += ", though the kernel had killed " + killed
	}
	return sentence
}

// afterStop says how the job took the signal of --limit.
func afterStop(c report.Conditions) string {
	stop, kill := c.Stop, c.Kill
	sent := "the job got " + unix.SignalName(syscall.Signal(stop.Signal))
	switch {
	case c.Interrupt != nil:
		return "the job was interrupted, went on growing, and was killed"
	case kill != nil && kill.Limit != nil:
		return fmt.Sprintf("%s, went on growing, and was killed %s later; a longer --limit-grace warns it sooner", sent, units.Duration(kill.Time-stop.Time))
	case kill != nil:
		return fmt.Sprintf("%s, and was killed when its grace of %s was over", sent, units.Duration(kill.Time-stop.Time))
	case c.End == nil:
		return sent + "; the recording stops before its end"
	case c.End.Signal == stop.Signal:
		return sent + ", which ended the command; a handler could save a checkpoint"
	case c.End.Signal != 0:
		return sent + ", and was then ended by " + unix.SignalName(syscall.Signal(c.End.Signal))
	default:
		return fmt.Sprintf("%s, and exited with status %d after %s", sent, c.End.Code, units.Duration(c.End.Time-stop.Time))
	}
}
