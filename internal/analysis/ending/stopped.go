package ending

import (
	"slices"
	"syscall"

	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/report"
)

// exitOfTimeout is the status with which timeout(1) says that it stopped its command.
const exitOfTimeout = 124

var stopSignals = []syscall.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGKILL, syscall.SIGTERM}

// wasStopped is true of a job that neither finished, failed nor ran out of memory, but was ended from outside.
func wasStopped(l *ledger.Ledger, job report.Job) bool {
	switch {
	case job.Death.OfMemory:
		return false
	case l.End == nil:
		return job.Death.Kind == report.CutOff || job.CutShort
	default:
		return job.CutShort || l.Received != nil || l.End.Code == exitOfTimeout || slices.Contains(stopSignals, SignalOf(l.End))
	}
}

// describeLoad adds the load of fix --load. The signal with which fix stopped the job is no death.
func describeLoad(l *ledger.Ledger, job *report.Job) {
	if l.Load == nil {
		return
	}
	clock := l.WithoutPauses([]float64{l.Load.From, l.Load.To})
	job.Load = &report.JobLoad{FromSeconds: l.Load.From, ToSeconds: l.Load.To, PauseSeconds: l.Load.To - l.Load.From - (clock[1] - clock[0])}
	if l.Load.Stopped && !job.Death.OfMemory {
		job.CutShort, job.Death = true, report.Death{Kind: report.LoadOver}
	}
}
