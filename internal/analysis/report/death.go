package report

import "whymem/internal/limit"

// DeathKind is the way in which a job or its recording ended. An unremarkable end has none.
type DeathKind int

// The kinds of death.
const (
	_                DeathKind = iota
	OOMKill                    // of the job itself
	LikelyOOMKill              // of an attached job, whose status is not known
	ProcessOOMKill             // of one of its processes, which brought the job down or came near a limit
	UnrelatedOOMKill           // of a process that may not be the job's
	KilledAtLimit
	Killed // by SIGKILL, far from any limit
	OtherSignal
	SharedMemoryFull
	Refused        // by malloc
	Stopped        // by --limit
	OutOfTime      // by --for
	LoadOver       // and fix --load stopped the job
	RecorderKilled // and the job runs on
	CutOff         // the recording has no end
	CutOffAtLimit
	CutOffAtAssumedLimit
	CutOffAtOOMKill
	CutOffAfterOOMKill
	EndedWhileAttached
	EndedNearLimit // likewise
)

// Death is what is known of a job's end.
type Death struct {
	Kind DeathKind
	// OfMemory is set if the job, or a process of it, was ended for its memory on the host.
	OfMemory bool
	// Limit is the one that it came near, or nil.
	Limit *limit.Limit
	// Killed is a process that the kernel killed, and Fatal the one whose kill ended the job; either may be nil.
	Killed, Fatal *Victim
	// RefusedBytes is the request that malloc refused.
	RefusedBytes int64
	// MayHaveStepLimit is set for a step of Slurm's whose own --mem could not be seen.
	MayHaveStepLimit bool
}

// Reached is the limit that ended the job, or nil.
func (d Death) Reached() *limit.Limit {
	if !d.OfMemory {
		return nil
	}
	return d.Limit
}

// Victim is a process of the job that the kernel most likely killed for memory.
type Victim struct {
	// Process is its ID in the recording.
	Process, PID int
	Command      string
	Bytes        int64
	// KilledAt is when the kill was counted, and GoneAt when the process was first missed or the recording ended.
	KilledAt, GoneAt float64
}
