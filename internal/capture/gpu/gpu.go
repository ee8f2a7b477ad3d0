// Package gpu records what NVML says of the devices and their processes, and what torch says from inside the job.
package gpu

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"whymem/internal/capture/proctree"
	"whymem/internal/record"
	"whymem/internal/sys/clock"
	"whymem/internal/sys/nvml"
	"whymem/internal/units"
)

// A driver that has kept a reading waiting this long when the job ends has left a gap, which we report.
const longSilence = 2 * time.Second

// Tracker writes the GPU lines of one job's recording. Set its exported fields before use.
type Tracker struct {
	Tree  *proctree.Tree
	Out   *record.Writer
	Clock clock.Clock
	// NVML says how to read the driver. Without an Environment it is not read.
	NVML nvml.Options
	// WriteProcess puts a process's line in the recording.
	WriteProcess func(*proctree.Process)

	monitor *nvml.Monitor
	// early is an update that is newer than our list of processes.
	early  *nvml.Update
	driver record.Driver
	// devices are those of the last reading, with their IDs.
	devices []nvml.Device
	ids     map[string]int
	// shown holds the IDs of those that the job can see or has used, and written their lines.
	shown   map[int]bool
	written map[int]record.Device

	users   map[*proctree.Process]*user
	owners  map[int]owner // of the last reading, by the driver's PID
	journal journal
}

// HasDevices reports whether a driver has answered with at least one device.
func (g *Tracker) HasDevices() bool { return len(g.devices) > 0 }

// readSoon puts the last reading in the recording, and another that is made at once.
func (g *Tracker) readSoon() {
	if g.monitor != nil {
		g.writeSample()
		g.journal.wantedAfter = g.Clock.Now()
		g.monitor.Hurry()
	}
}

// Read takes the readings that were made before the tree was last listed. The first call starts them, so that a
// job's own start never waits for the driver.
func (g *Tracker) Read() {
	if g.monitor == nil && g.NVML.Environment != nil {
		g.monitor = nvml.Watch(g.NVML)
	}
	for g.monitor != nil && (g.early != nil || len(g.monitor.Updates) > 0) {
		if g.early == nil {
			g.early = new(<-g.monitor.Updates)
		}
		if g.early.Err == nil && g.timeOf(g.early.Reading) > g.Tree.Now {
			break
		}
		g.TakeUpdate(*g.early)
		g.early = nil
	}
	if g.HasDevices() {
		g.followUsers()
	}
}

func (g *Tracker) timeOf(reading nvml.Reading) float64 {
	return float64(reading.At.Sub(g.Tree.Started).Milliseconds()) / 1000
}

// End stops the readings, and writes the last one.
func (g *Tracker) End() {
	if g.monitor == nil {
		return
	}
	unanswered := g.monitor.Stop()
	g.Read()
	g.writeSample()
	if unanswered > longSilence && g.driver.Trouble == "" {
		g.TakeUpdate(nvml.Update{Err: fmt.Errorf("the driver had not answered for %s when the job ended", units.Duration(unanswered.Seconds()))})
	}
}

// TakeUpdate records one answer of the driver.
func (g *Tracker) TakeUpdate(update nvml.Update) {
	driver := record.Driver{Version: update.Version}
	if update.Err != nil {
		if errors.Is(update.Err, nvml.ErrNoGPU) && g.driver == driver {
			return
		}
		g.writeSample()
		driver = record.Driver{Version: g.driver.Version, Trouble: update.Err.Error()}
	}
	if driver != g.driver {
		g.driver = driver
		g.addLine(record.GPULine{Driver: &driver})
	}
	if update.Err == nil {
		g.identifyDevices(update.Devices)
		g.followUsers()
		g.noteReading(update.Reading, g.attribute(update.Reading))
	}
}

// identifyDevices gives each device the ID that it had before. One that has lost its UUID is known by its place.
func (g *Tracker) identifyDevices(devices []nvml.Device) {
	if g.ids == nil {
		g.ids, g.shown, g.written = map[string]int{}, map[int]bool{}, map[int]record.Device{}
	}
	for i := range devices {
		device := &devices[i]
		place := fmt.Sprint(device.Index, device.Instance)
		device.ID = g.ids[device.UUID]
		if device.UUID == "" {
			device.ID = g.ids[place]
		}
		if device.ID == 0 {
			device.ID = slices.Max(append(slices.Collect(maps.Values(g.ids)), 0)) + 1
		}
		g.ids[device.UUID], g.ids[place] = device.ID, device.ID
	}
	isFirst := !g.HasDevices()
	g.devices = devices
	if isFirst {
		visible, isGuess := nvml.Number(devices, nvml.SettingsOf(g.NVML.Environment))
		for _, device := range devices {
			g.shown[device.ID] = isGuess || slices.Contains(visible, device.ID) || slices.Contains(visible, 0)
		}
	}
	for _, device := range devices {
		if g.shown[device.ID] {
			g.showDevice(device.ID)
		}
	}
}

// showDevice has a device listed from now on, and brings its line up to date.
func (g *Tracker) showDevice(id int) {
	at := slices.IndexFunc(g.devices, func(d nvml.Device) bool { return d.ID == id })
	if at < 0 {
		return
	}
	line := record.Device(g.devices[at].Info)
	if before, ok := g.written[id]; ok && line.UUID == "" {
		line.UUID, line.Name, line.Total = before.UUID, before.Name, before.Total
	}
	g.shown[id] = true
	if line != g.written[id] {
		g.written[id] = line
		g.addLine(record.GPULine{Device: &line})
	}
}

func (g *Tracker) addLine(line record.GPULine) { g.Out.Add(record.Line{GPU: &line}) }
