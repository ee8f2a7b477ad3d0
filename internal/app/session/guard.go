package session

import (
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"whymem/internal/capture/collect"
	"whymem/internal/capture/guard"
	"whymem/internal/capture/launch"
	"whymem/internal/limit"
	"whymem/internal/record"
	"whymem/internal/sys/cgroup"
	"whymem/internal/sys/limits"
	"whymem/internal/units"
)

// newGuard returns nil where there is nothing to guard, and adds a given size to the header's limits.
func newGuard(options Options, header *record.Header, group *cgroup.Group) *guard.Guard {
	guarding := guard.Options{
		Cgroup: group, SlurmJob: limits.SlurmJobID(os.Getenv), SlurmStep: os.Getenv("SLURM_STEP_ID"), IsHelper: launch.IsHelper,
		Signal: options.Signal, Grace: options.Grace, For: options.For,
		Interrupts: options.Interrupts,
	}
	switch given := options.Limit.Bytes; {
	case options.Limit.IsAuto:
		guarding.Limits = header.Limits
		warnOfUnguarded(header.Limits, options.Say)
	case given > 0:
		guarding.Limits = []limit.Limit{{Kind: limit.Given, Bytes: given, Counts: limit.Unreclaimable}}
		isLower := func(other limit.Limit) bool { return other.CanKill() && !other.IsAssumed && other.Bytes < given }
		if at := slices.IndexFunc(header.Limits, isLower); at >= 0 {
			options.Say("warning: the job would reach %s first; --limit auto guards that", header.Limits[at].Phrase())
		}
		header.Limits = slices.Concat(guarding.Limits, header.Limits)
	case guarding.For == 0:
		return nil
	}
	header.Guarded = options.Limit.IsSet()
	return guard.New(guarding)
}

// warnOfUnguarded says what --limit auto will not stop the job for. Of many ranks, only rank 0 warns.
func warnOfUnguarded(limits []limit.Limit, say func(string, ...any)) {
	for _, applied := range limits {
		switch {
		case ownTask().Size > 1 && ownTask().Rank > 0:
		case applied.IsAssumed:
			say("warning: cannot see that Slurm enforces the %s that was asked for, so --limit auto will not stop the job there; "+
				"to guard it anyway, give a size such as --limit %dM", units.Bytes(applied.Bytes), applied.Bytes/units.MiB)
		case applied.Counts == limit.Charged:
			say("warning: from Slurm 23.11 the page cache counts against %s, and --limit auto guards only anonymous memory; "+
				"Slurm may kill a job that reads or writes large files", applied.Phrase())
		}
	}
}

// announcer tells the user of a stop as it happens, whether or not the verdict is wanted.
type announcer struct {
	*collect.Collector
	say func(string, ...any)
}

func (a announcer) Note(action record.Action) {
	a.Collector.Note(action)
	signal := unix.SignalName(unix.Signal(action.Signal))
	switch {
	case action.Did == record.Interrupted:
		a.say("the job is at %s of %s; interrupted it", units.Bytes(action.Used), action.Limit.Phrase())
	case action.Did == record.Signaled && action.Limit == nil:
		a.say("the time is up; sent the job %s", signal)
	case action.Did == record.Signaled && action.Rate > 0:
		a.say("the job is at %s of %s, and grows by %s; sent it %s", units.Bytes(action.Used), action.Limit.Phrase(), units.Rate(action.Rate), signal)
	case action.Did == record.Signaled:
		a.say("the job is at %s of %s; sent it %s", units.Bytes(action.Used), action.Limit.Phrase(), signal)
	case action.Did == record.Killed && action.Limit == nil:
		a.say("the grace time is over; killed the job")
	case action.Did == record.Killed && action.Used >= action.Limit.Bytes:
		a.say("killed the job at %s, past %s", units.Bytes(action.Used), action.Limit.Phrase())
	case action.Did == record.Killed:
		a.say("killed the job with %s left of %s", units.Bytes(action.Limit.Bytes-action.Used), action.Limit.Phrase())
	}
}
