package probeipc

import (
	"math"
	"time"
	"unsafe"

	"whymem/internal/sys/clock"
)

// CensusBounds says what a census may take. It gives up at any of them.
type CensusBounds struct {
	// Pause bounds a census for which the job waits, and Work the CPU time of any.
	Pause, Work time.Duration
	Scratch     int64
	// AllowsSnapshot lets it walk a copy of the process, while the job goes on.
	AllowsSnapshot bool
	Scope          Scope
}

// BoundCensus changes the bounds of a census that has not begun.
func (t *Table) BoundCensus(bounds CensusBounds) {
	var allowsSnapshot uint64
	if bounds.AllowsSnapshot {
		allowsSnapshot = 1
	}
	base := unsafe.Offsetof(at.control)
	write(t, base+unsafe.Offsetof(at.control.maxPause), uint64(bounds.Pause))
	write(t, base+unsafe.Offsetof(at.control.maxWork), uint64(bounds.Work))
	write(t, base+unsafe.Offsetof(at.control.maxScratch), uint64(bounds.Scratch))
	write(t, base+unsafe.Offsetof(at.control.allowsSnapshot), allowsSnapshot)
	write(t, base+unsafe.Offsetof(at.control.censusScope), bounds.Scope)
}

// RequestCensus asks for a census. The last one must be over.
func (t *Table) RequestCensus(bounds CensusBounds) {
	t.BoundCensus(bounds)
	t.censuses++
	write(t, unsafe.Offsetof(at.control)+unsafe.Offsetof(at.control.censusRequest), t.censuses)
}

// CensusBegun reports whether the job has taken up the last request.
func (t *Table) CensusBegun() bool { return t.Header.Census.Request == t.censuses }

// CensusResumed reports whether the job has gone on since.
func (t *Table) CensusResumed() bool { return t.Header.Census.Resumed == t.censuses }

// CensusServed reports whether the header holds the whole answer to the last request.
func (t *Table) CensusServed() bool { return t.CensusResumed() && t.Header.Census.Served == t.censuses }

// CensusResults returns the last census's links, and its labels on the host and on devices; or none if it did not finish.
func (t *Table) CensusResults() (links []Link, onHost, onDevices []Label) {
	census := &t.Header.Census
	if census.Status > PythonOnly {
		return nil, nil, nil
	}
	for _, label := range read[Label](t, nil, unsafe.Offsetof(at.labels), 0, min(int(census.Labels), maxLabels)) {
		if label.Device == 0 {
			onHost = append(onHost, label)
		} else if label.Device <= maxGPUs {
			onDevices = append(onDevices, label)
		}
	}
	return read[Link](t, nil, unsafe.Offsetof(at.links), 0, min(int(census.Links), maxLinks)), onHost, onDevices
}

// CensusVariables returns those that the last census searched, if they led to any block.
func (t *Table) CensusVariables() []Variable {
	return read[Variable](t, nil, unsafe.Offsetof(at.variables), 0, min(int(t.Header.Census.Variables), maxVariables))
}

// CensusText returns a name that a link of the last census refers to.
func (t *Table) CensusText(offset uint32) string {
	return t.name(unsafe.Offsetof(at.censusText), maxCensusText, offset)
}

// Pause is how long the job waited for the last census, or has so far.
func (t *Table) Pause() time.Duration {
	if t.CensusResumed() {
		return time.Duration(min(t.Header.Census.PauseNanoseconds, math.MaxInt64))
	}
	now := clock.Monotonic()
	return now - time.Duration(min(t.Header.Census.BeganNanoseconds, uint64(now)))
}

// Culprit is the type in whose tp_traverse the census ended, or "".
func (c *Census) Culprit() string { return untilNUL(c.RawCulprit[:]) }
