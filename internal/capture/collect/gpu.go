package collect

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"whymem/internal/capture/launch"
	"whymem/internal/record"
	"whymem/internal/sys/nvml"
	"whymem/internal/units"
)

const (
	// Readings start as close together as ticks, but stay closer: a context may exist only while a job tears down.
	longestGPUPause = 400 * time.Millisecond
	// Readings that cost more than this share of a core are made less often.
	gpuShare, earlyGPUShare = 0.002, 0.05
	// A driver that has kept a reading waiting this long when the job ends has left a gap worth telling of.
	longGPUSilence = 2 * time.Second
)

// gpus is what the collector knows from NVML.
type gpus struct {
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

	users   map[*process]*gpuUser
	tenants map[int]tenant // of the last reading, by the driver's PID
	journal gpuJournal
}

// hasGPU reports whether a driver has answered with at least one device.
func (c *Collector) hasGPU() bool { return len(c.gpu.devices) > 0 }

// readGPUSoon puts the last reading in the recording, and another that is made at once.
func (c *Collector) readGPUSoon() {
	if c.gpu.monitor != nil {
		c.writeGPUSample()
		c.gpu.journal.wantedAfter = c.Clock.Now()
		c.gpu.monitor.Hurry()
	}
}

// readGPU takes the readings that were made before the tree was last listed. The first call starts them, so that a
// job's own start never waits for the driver.
func (c *Collector) readGPU() {
	g := &c.gpu
	if g.monitor == nil && c.GPUEnvironment != nil {
		g.monitor = nvml.Watch(nvml.Options{Start: launch.StartBackground, Environment: c.GPUEnvironment, Pause: func(cost time.Duration) time.Duration {
			return gpuPause(c.Clock.Now().Sub(c.started), cost)
		}})
	}
	for g.monitor != nil && (g.early != nil || len(g.monitor.Updates) > 0) {
		if g.early == nil {
			g.early = new(<-g.monitor.Updates)
		}
		if g.early.Err == nil && c.timeOf(g.early.Reading) > c.now {
			break
		}
		c.takeGPUUpdate(*g.early)
		g.early = nil
	}
	if c.hasGPU() {
		c.followGPUUsers()
	}
}

func gpuPause(age, cost time.Duration) time.Duration {
	affordable := seconds(cost.Seconds() / shareAt(age.Seconds(), earlyGPUShare, gpuShare))
	return max(min(max(age/ticksPerRun, shortestTick), longestGPUPause), affordable)
}

func (c *Collector) timeOf(reading nvml.Reading) float64 {
	return float64(reading.At.Sub(c.started).Milliseconds()) / 1000
}

func (c *Collector) endGPU() {
	if c.gpu.monitor == nil {
		return
	}
	unanswered := c.gpu.monitor.Stop()
	c.readGPU()
	c.writeGPUSample()
	if unanswered > longGPUSilence && c.gpu.driver.Trouble == "" {
		c.takeGPUUpdate(nvml.Update{Err: fmt.Errorf("the driver had not answered for %s when the job ended", units.Duration(unanswered.Seconds()))})
	}
}

func (c *Collector) takeGPUUpdate(update nvml.Update) {
	g := &c.gpu
	driver := record.Driver{Version: update.Version}
	if update.Err != nil {
		if errors.Is(update.Err, nvml.ErrNoGPU) && g.driver == driver {
			return
		}
		c.writeGPUSample()
		driver = record.Driver{Version: g.driver.Version, Trouble: update.Err.Error()}
	}
	if driver != g.driver {
		g.driver = driver
		c.addGPULine(record.GPULine{Driver: &driver})
	}
	if update.Err == nil {
		c.identifyDevices(update.Devices)
		c.followGPUUsers()
		c.noteGPUReading(update.Reading, c.attribute(update.Reading))
	}
}

// identifyDevices gives each device the ID that it had before. One that has lost its UUID is known by its place.
func (c *Collector) identifyDevices(devices []nvml.Device) {
	g := &c.gpu
	if g.ids == nil {
		g.ids, g.shown, g.written = map[string]int{}, map[int]bool{}, map[int]record.Device{}
	}
	for i := range devices {
		device := &devices[i]
		place := fmt.Sprint(device.Index, device.Instance)
		if device.ID = g.ids[device.UUID]; device.UUID == "" {
			device.ID = g.ids[place]
		}
		if device.ID == 0 {
			device.ID = slices.Max(append(slices.Collect(maps.Values(g.ids)), 0)) + 1
		}
		g.ids[device.UUID], g.ids[place] = device.ID, device.ID
	}
	isFirst := !c.hasGPU()
	if g.devices = devices; isFirst {
		visible, isGuess := nvml.Number(devices, nvml.SettingsOf(c.GPUEnvironment))
		for _, device := range devices {
			g.shown[device.ID] = isGuess || slices.Contains(visible, device.ID) || slices.Contains(visible, 0)
		}
	}
	for _, device := range devices {
		if g.shown[device.ID] {
			c.showDevice(device.ID)
		}
	}
}

// showDevice has a device listed from now on, and brings its line up to date.
func (c *Collector) showDevice(id int) {
	g := &c.gpu
	at := slices.IndexFunc(g.devices, func(d nvml.Device) bool { return d.ID == id })
	if at < 0 {
		return
	}
	line := record.Device(g.devices[at].Info)
	if before, ok := g.written[id]; ok && line.UUID == "" {
		line.UUID, line.Name, line.Total = before.UUID, before.Name, before.Total
	}
	if g.shown[id] = true; line != g.written[id] {
		g.written[id] = line
		c.addGPULine(record.GPULine{Device: &line})
	}
}

func (c *Collector) addGPULine(line record.GPULine) { c.Out.Add(record.Line{GPU: &line}) }
