package report

import (
	"time"

	"whymem/internal/record"
)

// Conditions is what whymem did to the job, and what the recording lacks.
type Conditions struct {
	// Each is the first action of its kind, or nil.
	Relief, Interrupt, Stop, Kill *record.Action
	// End is nil if the recording has none.
	End *record.End
	// OwnFault is set if the job may have died of the probe.
	OwnFault *OwnFault
	// FailedCensuses crashed or got stuck, and LastCensus is the status of the latest of all.
	FailedCensuses []record.Census
	LastCensus     record.CensusStatus

	// NoProbe says why the job ran without the probe.
	NoProbe string
	// UnseenBy is the program, such as docker, that ran some of the job out of sight.
	UnseenBy string
	// IsHidden is set if /proc gave only an attached job's counters, and WasLeftRunning if the job outlived the watch.
	IsHidden, WasLeftRunning             bool
	IsTruncated, NoPagemap, IsOverflowed bool
	DamagedBytes                         int64
	// ThinnedSamples were left out by the reader. Interval is the most bytes that any process had between samples.
	ThinnedSamples      int
	Interval            int64
	PythonsWithoutLines []string
	// Limits has each limit with the job's peak, as that limit counts.
	Limits []Limit
	Driver DriverGaps
	Folder Folder
}

// Folder is what lay beside the recordings that a report is of.
type Folder struct {
	// Unread says why each file that was left out could not be read.
	Unread []error
	// Attempts counts the starts of a job of many ranks, and is 0 unless there were several. Previous is a recording
	// of the attempt before this one, which began at PreviousStart.
	Attempts      int
	Previous      string
	PreviousStart time.Time
}

// OwnFault is a process that died while the probe ran in it.
type OwnFault struct {
	record.ProbeExit
	IsJob bool
}

// DriverGaps is what NVIDIA's driver did not tell.
type DriverGaps struct {
	// Trouble is why the readings stopped, after LastReading if there was one.
	Trouble     string
	LastReading *float64
	Unreadable  []DeviceTrouble
	// These name the devices with processes that may be the job's, and those that gave no size for the job's own.
	Unattributed, Unsized []string
}

// DeviceTrouble is why a device could not be read in full.
type DeviceTrouble struct{ Name, Trouble string }
