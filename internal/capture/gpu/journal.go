package gpu

import (
	"maps"
	"time"

	"whymem/internal/record"
	"whymem/internal/sys/nvml"
)

// journal downsamples the readings, as collect does those of the host.
type journal struct {
	// waiting is the last reading, if that has not been written.
	waiting     *record.GPUSample
	lastSample  float64
	wantedAfter time.Time
	// peaks has a key for each device and process of the last reading, and the maximum that was written of it.
	peaks map[usageKey]int64
}

// usageKey names a process on a device, or with only the first field the device itself.
type usageKey struct {
	device, process, pid int
	isProcess            bool
}

func usageOf(usage record.DeviceUsage, t record.GPUProcessUsage) usageKey {
	return usageKey{usage.ID, t.Process, t.PID, true}
}

func (g *Tracker) noteReading(reading nvml.Reading, usages []record.DeviceUsage) {
	j := &g.journal
	if len(usages) == 0 {
		return
	}
	levels := map[usageKey]int64{}
	for _, usage := range usages {
		levels[usageKey{device: usage.ID}] = usage.Used
		for _, t := range usage.Processes {
			levels[usageOf(usage, t)] = t.Bytes
		}
	}
	now := g.timeOf(reading)
	isDue := now-j.lastSample >= now/record.SamplesPerRun
	if !maps.EqualFunc(levels, j.peaks, func(_, _ int64) bool { return true }) {
		g.writeSample() // the last reading that has the process that left
		isDue = true
	}
	for key, level := range levels {
		if peak, isOld := j.peaks[key]; isOld && float64(level) <= float64(max(peak, 0))*record.PeakStep {
			levels[key] = peak
		} else {
			isDue = true
		}
	}
	if !j.wantedAfter.IsZero() && reading.At.After(j.wantedAfter) {
		isDue, j.wantedAfter = true, time.Time{}
	}
	if j.waiting != nil {
		carryBusy(j.waiting.Devices, usages)
	}
	j.waiting, j.peaks = &record.GPUSample{Time: now, Devices: usages}, levels
	if isDue {
		g.writeSample()
	}
}

// carryBusy keeps the work that a reading saw, when that reading is dropped for a later one.
func carryBusy(dropped, later []record.DeviceUsage) {
	busy := map[usageKey]*bool{}
	for _, usage := range dropped {
		for _, t := range usage.Processes {
			busy[usageOf(usage, t)] = t.Busy
		}
	}
	for _, usage := range later {
		for i, t := range usage.Processes {
			usage.Processes[i].Busy = eitherBusy(busy[usageOf(usage, t)], t.Busy)
		}
	}
}

// eitherBusy is true if either is, and false only if both are known to be.
func eitherBusy(a, b *bool) *bool {
	if (a != nil && !*a) || (b != nil && *b) {
		return b
	}
	return a
}

func (g *Tracker) writeSample() {
	if j := &g.journal; j.waiting != nil {
		g.addLine(record.GPULine{Sample: j.waiting})
		j.lastSample, j.waiting = j.waiting.Time, nil
	}
}
