package collect

import (
	"reflect"
	"slices"

	"whymem/internal/record"
	"whymem/internal/sys/nvml"
)

// usageOutlasts is how long after its end a process may yet turn up in a reading, in seconds.
const usageOutlasts = 10

// gpuUser is a process of the job on a machine with GPUs, with what cannot be read once it has ended.
type gpuUser struct {
	settings nvml.Settings
	// isInferred is set where the settings are its parent's or ours, and isTold where they came from inside.
	isInferred, isTold bool
	hostPID            int
	lastAlive          float64
	// contexts holds the IDs of the devices on which it has had a CUDA context.
	contexts []int
	written  *record.Numbering
}

func (c *Collector) followGPUUsers() {
	for _, p := range c.tree.ordered {
		u := c.gpuUser(p)
		if u.lastAlive = c.now; u.isTold && u.written == nil { // before the driver had answered
			c.writeNumbering(p, u)
		}
	}
	for p, u := range c.gpu.users {
		if c.now-u.lastAlive > usageOutlasts {
			delete(c.gpu.users, p)
		}
	}
}

func (c *Collector) gpuUser(p *process) *gpuUser {
	g := &c.gpu
	if g.users == nil {
		g.users = map[*process]*gpuUser{}
	}
	if g.users[p] == nil {
		g.users[p] = &gpuUser{settings: nvml.SettingsOf(c.GPUEnvironment), isInferred: true}
		if parent := g.users[p.parent]; parent != nil {
			g.users[p].settings = parent.settings
		}
		if c.getsForeignPIDs() {
			g.users[p].hostPID = p.handle.HostPID()
		}
		g.users[p].readSettings(p)
	}
	return g.users[p]
}

func (u *gpuUser) readSettings(p *process) {
	if !u.isInferred || p.ended {
		return
	}
	if environment := p.handle.Environment(); environment != nil {
		u.settings, u.isInferred = nvml.SettingsOf(environment), false
	}
}

// findGPUUser returns the latest process that matches, or nil.
func (c *Collector) findGPUUser(matches func(*process, *gpuUser) bool) (found *process) {
	for p, u := range c.gpu.users {
		if matches(p, u) && (found == nil || p.ID > found.ID) {
			found = p
		}
	}
	return found
}

// renumber takes the variables as a process had them when it initialised CUDA, which /proc does not show.
func (c *Collector) renumber(p *process, visibleDevices, deviceOrder *string) {
	u := c.gpuUser(p)
	u.settings, u.isInferred, u.isTold = nvml.Settings{VisibleDevices: visibleDevices, DeviceOrder: deviceOrder}, false, true
	u.lastAlive = c.now
	c.writeNumbering(p, u)
}

func (c *Collector) noteContext(p *process, device int, kind nvml.Kind) {
	u := c.gpuUser(p)
	u.lastAlive = c.now
	c.showDevice(device)
	// CUDA's variables do not bind OpenGL.
	if kind != nvml.Graphics && !slices.Contains(u.contexts, device) {
		u.contexts = append(u.contexts, device)
	} else if u.written != nil {
		return
	}
	u.readSettings(p) // they are hidden in the middle of an exec
	c.writeNumbering(p, u)
}

func (c *Collector) writeNumbering(p *process, u *gpuUser) {
	if !c.hasGPU() {
		return
	}
	numbering := u.number(c.gpu.devices)
	numbering.Process = p.ID
	if reflect.DeepEqual(u.written, &numbering) {
		return
	}
	if p.written == nil { // in a long run it may come and go between two samples
		p.written = new(p.Process)
		c.stacks.write(p.Origin)
		c.Out.Add(record.Line{Process: p.written})
	}
	for _, id := range numbering.Devices {
		c.showDevice(id)
	}
	u.written = &numbering
	c.addGPULine(record.GPULine{Numbering: &numbering})
}

// number checks what the settings say against where the contexts are, since a program can change its own environment.
func (u *gpuUser) number(devices []nvml.Device) record.Numbering {
	ids, isGuess := nvml.Number(devices, u.settings)
	isElsewhere := slices.ContainsFunc(u.contexts, func(id int) bool { return !slices.Contains(ids, id) })
	switch {
	case len(ids) == 1 && len(u.contexts) == 1:
		// Its one device is cuda:0, unless nothing but a change of settings can explain where that is.
		mayHaveChanged := isElsewhere && !isGuess && ids[0] != 0 && !u.isTold
		return record.Numbering{Devices: slices.Clone(u.contexts), IsGuess: mayHaveChanged || u.isInferred}
	case isElsewhere:
		return record.Numbering{Devices: make([]int, len(u.contexts)), IsGuess: true}
	}
	return record.Numbering{Devices: ids, IsGuess: isGuess || u.isInferred}
}
