package collect

import (
	"maps"
	"time"

	"whymem/internal/record"
	"whymem/internal/sys/nvml"
)

// gpuJournal thins the readings as journal does the host's.
type gpuJournal struct {
	// waiting is the last reading, if that has not been written.
	waiting     *record.GPUSample
	lastSample  float64
	wantedAfter time.Time
	// peaks has a key for each device and tenant of the last reading, and the most that was written of it.
	peaks map[gpuUsage]int64
}

// gpuUsage names a tenant of a device, or with only the first field the device itself.
type gpuUsage struct {
	device, process, pid int
	isTenant             bool
}

func usageOf(usage record.DeviceUsage, t record.GPUProcessUsage) gpuUsage {
	return gpuUsage{usage.ID, t.Process, t.PID, true}
}

func (c *Collector) noteGPUReading(reading nvml.Reading, usages []record.DeviceUsage) {
	j := &c.gpu.journal
	if len(usages) == 0 {
		return
	}
	levels := map[gpuUsage]int64{}
	for _, usage := range usages {
		levels[gpuUsage{device: usage.ID}] = usage.Used
		for _, t := range usage.Processes {
			levels[usageOf(usage, t)] = t.Bytes
		}
	}
	now := c.timeOf(reading)
	isDue := now-j.lastSample >= now/samplesPerRun
	if !maps.EqualFunc(levels, j.peaks, func(_, _ int64) bool { return true }) {
		c.writeGPUSample() // the last sight of whoever has left
		isDue = true
	}
	for key, level := range levels {
		if peak, isOld := j.peaks[key]; isOld && float64(level) <= float64(max(peak, 0))*peakStep {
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
		c.writeGPUSample()
	}
}

// carryBusy keeps the work that a reading saw, when that reading is dropped for a later one.
func carryBusy(dropped, later []record.DeviceUsage) {
	busy := map[gpuUsage]*bool{}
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

func (c *Collector) writeGPUSample() {
	if j := &c.gpu.journal; j.waiting != nil {
		c.addGPULine(record.GPULine{Sample: j.waiting})
		j.lastSample, j.waiting = j.waiting.Time, nil
	}
}
