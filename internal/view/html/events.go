package html

import (
	"cmp"
	"fmt"
	"syscall"

	"golang.org/x/sys/unix"

	"whymem/internal/analysis/report"
	"whymem/internal/record"
	"whymem/internal/units"
)

const (
	// Starts that are closer than 1/startMarks of the run share a mark.
	startMarks = 500
	// A job that stays near its limit is relieved again and again; the last actions are those that ended it.
	maxActions = 50
)

// event is a moment on a chart. Name is written beside it, and Detail is shown on pointing at it.
type event struct {
	Time   float64 `json:"time"`
	Name   string  `json:"name,omitempty"`
	Detail string  `json:"detail"`
}

// startsOf marks the starts of every process but the first.
func startsOf(timeline *report.Timeline) (starts []event) {
	closest := timeline.Times[len(timeline.Times)-1] / startMarks
	for later := timeline.Processes[min(len(timeline.Processes), 1):]; len(later) > 0; {
		process, together := later[0], 1
		for together < len(later) && later[together].From-process.From <= closest {
			together++
		}
		detail := fmt.Sprintf("process %d started: %s", process.PID, name(cmp.Or(process.Target, process.Name)))
		if together > 1 {
			detail = fmt.Sprintf("%d processes started, the first %s", together, name(cmp.Or(process.Target, process.Name)))
		}
		if process.Origin.File != "" {
			detail += ", from " + name(process.Origin.String())
		}
		starts, later = append(starts, event{Time: milliseconds(process.From), Detail: detail}), later[together:]
	}
	return starts
}

func actionsOf(timeline *report.Timeline) (events []event) {
	for _, action := range timeline.Actions[max(len(timeline.Actions)-maxActions, 0):] {
		e := event{Time: milliseconds(action.Time)}
		switch signal := unix.SignalName(syscall.Signal(action.Signal)); action.Did {
		case record.Relieved:
			e.Name, e.Detail = "collect and trim", "whymem asked the job to collect and trim"
		case record.Signaled, record.Interrupted:
			e.Name, e.Detail = signal, "whymem sent the job "+signal
		case record.Killed:
			e.Name, e.Detail = "killed", "whymem killed what was left of the job"
		default:
			continue
		}
		if action.Limit != nil {
			e.Detail += fmt.Sprintf(", with %s against %s", units.Bytes(action.Used), action.Limit.Phrase())
		}
		events = append(events, e)
	}
	return events
}
