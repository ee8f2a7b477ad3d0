package ending

import (
	"slices"
	"syscall"

	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/report"
)

// Whoever waits for a process that has died gives up within this many seconds: a DataLoader looks every five.
const failureSpreadSeconds = 10

// suspectSignals are those of a crash, and the one with which a watchdog ends a job that has hung.
var suspectSignals = []syscall.Signal{
	syscall.SIGSEGV, syscall.SIGBUS, syscall.SIGILL, syscall.SIGFPE, syscall.SIGABRT, syscall.SIGTRAP, syscall.SIGSYS, syscall.SIGKILL,
}

// OwnFault returns the process that died while the probe ran in it, if the job may have failed of that; or nil.
func OwnFault(l *ledger.Ledger, job report.Job) *report.OwnFault {
	end := l.End
	if end == nil || end.InProbe == nil || job.Death.OfMemory || job.CutShort || end.Time-end.InProbe.Time > failureSpreadSeconds {
		return nil
	}
	fault := &report.OwnFault{ProbeExit: *end.InProbe, IsJob: end.InProbe.PID == l.Header.Job.PID}
	// How a child ended is known only to its parent, whose failure must stand for it.
	if signal := SignalOf(end); slices.Contains(suspectSignals, signal) || (!fault.IsJob && signal == 0 && end.Code != 0) {
		return fault
	}
	return nil
}
