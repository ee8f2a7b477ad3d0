package ledger

import (
	"cmp"
	"fmt"
	"slices"
	"sort"
	"strings"

	"whymem/internal/record"
)

// GPU is one device, with what the job and others held on it. Device memory is in no Account.
type GPU struct {
	record.Device
	Readings []Reading
	Usages   []*GPUUsage
	// Ordinals are the Ns of cuda:N by which the job's processes know it. IsGuess is set if they may be wrong.
	Ordinals []int
	IsGuess  bool
}

// Reading is what the driver said of a device at one time.
type Reading struct {
	Time float64
	record.DeviceUsage
}

// Track is a size over time, with times of its own: the driver and torch are not read when the host is.
type Track struct {
	Times []float64
	Bytes Series
}

// Add appends a value.
func (t *Track) Add(time, bytes float64) {
	t.Times, t.Bytes = append(t.Times, time), append(t.Bytes, bytes)
}

// Index returns the last value at or before a time, or -1.
func (t Track) Index(time float64) int {
	return sort.Search(len(t.Times), func(i int) bool { return t.Times[i] > time }) - 1
}

// At is the last value at or before a time, or record.Unknown.
func (t Track) At(time float64) float64 {
	if at := t.Index(time); at >= 0 {
		return t.Bytes[at]
	}
	return record.Unknown
}

// Seconds is the time from the first value to the last.
func (t Track) Seconds() float64 {
	if len(t.Times) == 0 {
		return 0
	}
	return t.Times[len(t.Times)-1] - t.Times[0]
}

// GPUUsage is one of the job's processes on one device.
type GPUUsage struct {
	Process record.Process
	GPU     *GPU
	// Ordinal is the N of cuda:N in this process, or record.Unknown.
	Ordinal int
	// From and To are when it was first and last seen, and until is when it was first seen to be gone.
	From, To, until float64
	// Driver is its size by NVML, where that was known. Busy and Idle count the readings that said which it was.
	Driver     Track
	Busy, Idle int
	// Allocated, Reserved and Needed are torch's, and share their times with Torch. Needed is the peak so far.
	Allocated, Reserved, Needed Track
	Torch                       []record.TorchUsage
	// Creation is the stack that made the context, or 0.
	Creation record.StackID
	// Survivors is the tensors that were still live after the latest period of growth.
	Survivors []Holding
	// AtPeak is nil unless the probe saw torch's allocations. FirstStep is when an optimizer made its state, or 0.
	AtPeak    *record.DevicePeak
	FirstStep float64
}

// Split divides a usage into its parts. A part that is not known is record.Unknown. Without the driver's figure, Total is
// only what torch has reserved.
type Split struct{ Total, Live, Slack, Context float64 }

// Exists reports whether the process had its context at a time.
func (t *GPUUsage) Exists(time float64) bool { return t.From <= time && time < t.until }

// At splits the usage at a time.
func (t *GPUUsage) At(time float64) Split {
	split := Split{t.Driver.At(time), record.Unknown, record.Unknown, record.Unknown}
	if reserved := t.Reserved.At(time); reserved >= 0 {
		// The two sources are read at different moments, so torch may be ahead.
		if split.Total >= 0 {
			split.Context = max(split.Total-reserved, 0)
		}
		split.Total, split.Live = max(split.Total, reserved), t.Allocated.At(time)
		split.Slack = reserved - split.Live
	}
	return split
}

// AfterStartUp is a track of the usage from its optimizer's first step on.
func (t *GPUUsage) AfterStartUp(track Track) Track {
	// A reading has the lowest level since the one before, and the step may last into the next.
	const readingsOfStep = 2
	if t.FirstStep == 0 {
		return track
	}
	first := min(track.Index(t.FirstStep)+1+readingsOfStep, len(track.Times))
	return Track{track.Times[first:], track.Bytes[first:]}
}

// BeforeTeardown is a track of the usage up to its last allocation, if it trained. What follows, such as saving the
// model or a slow exit, would make a leak seem to have stopped.
func (t *GPUUsage) BeforeTeardown(track Track) Track {
	if t.FirstStep == 0 {
		return track
	}
	total := t.Torch[len(t.Torch)-1].Allocations
	last := slices.IndexFunc(t.Torch, func(usage record.TorchUsage) bool { return usage.Allocations == total })
	end := track.Index(t.Allocated.Times[last]) + 1
	return Track{track.Times[:end], track.Bytes[:end]}
}

// AtFullest is At with the tensors as they were at their peak so far, which readings miss, or when the device ran out.
func (t *GPUUsage) AtFullest(time float64, hasRunOut bool) Split {
	split := t.At(time)
	if split.Live < 0 {
		return split
	}
	reserved := split.Live + split.Slack
	switch peak := t.AtPeak; {
	case peak != nil && peak.Refused > 0 && hasRunOut:
		split.Live, reserved = float64(peak.Allocated), float64(max(peak.Reserved, peak.Allocated))
		split.Total = reserved + max(split.Context, 0)
	case !hasRunOut:
		split.Live = min(t.Needed.At(time), reserved)
	}
	split.Slack = reserved - split.Live
	return split
}

// Peak is the maximum that the process is known to have held.
func (t *GPUUsage) Peak() float64 { return max(t.Driver.Bytes.Peak(), t.Reserved.Bytes.Peak()) }

// Outside is what the driver counted beyond torch's allocator, while both were read: the context and other libraries.
func (t *GPUUsage) Outside() (outside Track) {
	for i, time := range t.Driver.Times {
		// The larger of torch's readings on either side, so that its own growth in between is not taken for another's.
		if at := t.Reserved.Index(time); at >= 0 && at+1 < len(t.Reserved.Times) {
			outside.Add(time, max(t.Driver.Bytes[i]-t.Reserved.Bytes[at:at+2].Peak(), 0))
		}
	}
	return outside
}

// Held is what the job is known to have held on the device at a time.
func (g *GPU) Held(time float64) (bytes float64) {
	for _, gpuUsage := range g.Usages {
		if gpuUsage.Exists(time) {
			bytes += max(gpuUsage.At(time).Total, 0)
		}
	}
	return bytes
}

// ReadingAt is the last reading at or before a time, or else the first. Without any, Used is record.Unknown.
func (g *GPU) ReadingAt(time float64) Reading {
	if len(g.Readings) == 0 {
		return Reading{DeviceUsage: record.DeviceUsage{Used: record.Unknown}}
	}
	return g.Readings[max(sort.Search(len(g.Readings), func(i int) bool { return g.Readings[i].Time > time })-1, 0)]
}

// Free is the device's free memory at a time, or record.Unknown.
func (g *GPU) Free(time float64) float64 {
	if used := g.ReadingAt(time).Used; used >= 0 && g.Total > 0 {
		return float64(max(g.Total-used, 0))
	}
	return record.Unknown
}

// Label names the device as the job's code and as nvidia-smi do: "cuda:1 (nvidia-smi 3)".
func (g *GPU) Label() string {
	name, listed := g.names()
	if listed == "" {
		return name
	}
	return name + " (" + listed + ")"
}

// ShortLabel is Label without its brackets.
func (g *GPU) ShortLabel() string {
	name, _ := g.names()
	return name
}

func (g *GPU) names() (name, listed string) {
	var names []string
	for _, ordinal := range g.Ordinals {
		names = append(names, fmt.Sprint("cuda:", ordinal))
	}
	own := strings.Join(names, " or ")
	if len(names) > 1 {
		own += ", by process"
	}
	if g.Index == record.Unknown {
		return cmp.Or(own, g.UUID, "a GPU"), ""
	}
	listed = fmt.Sprint("nvidia-smi ", g.Index)
	if g.Instance != record.Unknown {
		listed += fmt.Sprint(", MIG device ", g.Instance)
	}
	switch {
	case own == "":
		return strings.Replace(listed, "nvidia-smi", "nvidia-smi's GPU", 1), ""
	case g.IsGuess:
		return own + "?", listed
	default:
		return own, listed
	}
}

// GPUUsagesOf returns a process's, on every device.
func (l *Ledger) GPUUsagesOf(process int) []*GPUUsage { return l.gpuUsages[process] }

// GPUUsages returns all of the job's, device by device.
func (l *Ledger) GPUUsages() (all []*GPUUsage) {
	for _, gpu := range l.GPUs {
		all = append(all, gpu.Usages...)
	}
	return all
}

// GPUOf returns the device that a process calls cuda:N, or nil.
func (l *Ledger) GPUOf(process, ordinal int) *GPU {
	for _, gpuUsage := range l.GPUUsagesOf(process) {
		if gpuUsage.Ordinal == ordinal {
			return gpuUsage.GPU
		}
	}
	if ids := l.NumberingOf(process).Devices; ordinal >= 0 && ordinal < len(ids) {
		if at := slices.IndexFunc(l.GPUs, func(gpu *GPU) bool { return gpu.ID == ids[ordinal] }); at >= 0 {
			return l.GPUs[at]
		}
	}
	return nil
}

// NumberingOf returns how a process names the devices. One that has no numbering most likely has its parent's.
func (l *Ledger) NumberingOf(process int) record.Numbering {
	for id := process; id > 0; id = min(l.Processes[id].Parent, id-1) {
		if numbering, known := l.GPU.Numberings[id]; known {
			return numbering
		}
		if _, known := l.Processes[id]; !known {
			break
		}
	}
	return record.Numbering{}
}
