package diagnose

import (
	"fmt"
	"slices"
	"syscall"

	"whymem/internal/record"
)

// Whoever waits for a process that has died gives up within this many seconds: a DataLoader looks every five.
const failureSpreadSeconds = 10

// suspectSignals are those of a crash, and the one with which a watchdog ends a job that has hung.
var suspectSignals = []syscall.Signal{
	syscall.SIGSEGV, syscall.SIGBUS, syscall.SIGILL, syscall.SIGFPE, syscall.SIGABRT, syscall.SIGTRAP, syscall.SIGSYS, syscall.SIGKILL,
}

var activities = map[record.Activity]string{
	record.Sampling: "noting an allocation", record.StartingAgent: "starting its agent", record.TakingCensus: "taking a heap census",
	record.Collecting: "collecting garbage", record.Trimming: "trimming the heap", record.AskingCUDA: "reading CUDA's figures",
}

// ownFault is the warning for a job that failed while code of ours ran in it, or "".
func (a *analysis) ownFault() string {
	end := a.End
	if end == nil || end.InProbe == nil || a.death.ofMemory || a.report.Job.CutShort || end.Time-end.InProbe.Time > failureSpreadSeconds {
		return ""
	}
	signal := syscall.Signal(max(end.Signal, end.Code-shellSignalBase, 0))
	who, isSuspect := "the job", slices.Contains(suspectSignals, signal)
	if end.InProbe.PID != a.Header.Job.PID {
		// How a child ended is known only to its parent, whose failure must stand for it.
		who, isSuspect = fmt.Sprint("process ", end.InProbe.PID), isSuspect || (signal == 0 && end.Code != 0)
	}
	activity, isKnown := activities[end.InProbe.Activity]
	if !isSuspect || !isKnown {
		return ""
	}
	return fmt.Sprintf("whymem may be the cause: %s died while whymem was %s in it. To rule that out, run it again with --no-probe, "+
		"and report it to us if it then lives", who, activity)
}
