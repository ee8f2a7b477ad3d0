package gpu

import (
	"reflect"
	"slices"

	"whymem/internal/capture/proctree"
	"whymem/internal/record"
	"whymem/internal/sys/nvml"
)

// listedAfterEnd is how long after its end a process may yet turn up in a reading, in seconds.
const listedAfterEnd = 10

// user is a process of the job on a machine with GPUs, with what cannot be read once it has ended.
type user struct {
	settings nvml.Settings
	// isInferred is set where the settings are its parent's or ours, and isFromProbe where they came from inside.
	isInferred, isFromProbe bool
	hostPID                 int
	lastAlive               float64
	// contexts holds the IDs of the devices on which it has had a CUDA context.
	contexts []int
	written  *record.Numbering
	torch    torchState
}

func (g *Tracker) followUsers() {
	for _, p := range g.Tree.Ordered {
		u := g.userOf(p)
		u.lastAlive = g.Tree.Now
		if u.isFromProbe && u.written == nil { // before the driver had answered
			g.writeNumbering(p, u)
		}
	}
	for p, u := range g.users {
		if g.Tree.Now-u.lastAlive > listedAfterEnd {
			delete(g.users, p)
		}
	}
}

func (g *Tracker) userOf(p *proctree.Process) *user {
	if g.users == nil {
		g.users = map[*proctree.Process]*user{}
	}
	if g.users[p] == nil {
		g.users[p] = &user{settings: nvml.SettingsOf(g.NVML.Environment), isInferred: true}
		if parent := g.users[p.ParentProcess]; parent != nil {
			g.users[p].settings = parent.settings
		}
		if g.getsForeignPIDs() {
			g.users[p].hostPID = p.Handle.HostPID()
		}
		g.users[p].readSettings(p)
	}
	return g.users[p]
}

func (u *user) readSettings(p *proctree.Process) {
	if !u.isInferred || p.Ended {
		return
	}
	if environment := p.Handle.Environment(); environment != nil {
		u.settings, u.isInferred = nvml.SettingsOf(environment), false
	}
}

// findUser returns the latest process that matches, or nil.
func (g *Tracker) findUser(matches func(*proctree.Process, *user) bool) (found *proctree.Process) {
	for p, u := range g.users {
		if matches(p, u) && (found == nil || p.ID > found.ID) {
			found = p
		}
	}
	return found
}

// renumber takes the variables as a process had them when it initialised CUDA, which /proc does not show.
func (g *Tracker) renumber(p *proctree.Process, visibleDevices, deviceOrder *string) {
	u := g.userOf(p)
	u.settings, u.isInferred, u.isFromProbe = nvml.Settings{VisibleDevices: visibleDevices, DeviceOrder: deviceOrder}, false, true
	u.lastAlive = g.Tree.Now
	g.writeNumbering(p, u)
}

func (g *Tracker) noteContext(p *proctree.Process, device int, kind nvml.Kind) {
	u := g.userOf(p)
	u.lastAlive = g.Tree.Now
	g.showDevice(device)
	// CUDA's variables do not bind OpenGL.
	if kind != nvml.Graphics && !slices.Contains(u.contexts, device) {
		u.contexts = append(u.contexts, device)
	} else if u.written != nil {
		return
	}
	u.readSettings(p) // they are hidden in the middle of an exec
	g.writeNumbering(p, u)
}

func (g *Tracker) writeNumbering(p *proctree.Process, u *user) {
	if !g.HasDevices() {
		return
	}
	numbering := u.number(g.devices)
	numbering.Process = p.ID
	if reflect.DeepEqual(u.written, &numbering) {
		return
	}
	if p.Written == nil { // in a long run it may come and go between two samples
		g.WriteProcess(p)
	}
	for _, id := range numbering.Devices {
		g.showDevice(id)
	}
	u.written = &numbering
	g.addLine(record.GPULine{Numbering: &numbering})
}

// number checks what the settings say against where the contexts are, since a program can change its own environment.
func (u *user) number(devices []nvml.Device) record.Numbering {
	ids, isGuess := nvml.Number(devices, u.settings)
	isElsewhere := slices.ContainsFunc(u.contexts, func(id int) bool { return !slices.Contains(ids, id) })
	switch {
	case len(ids) == 1 && len(u.contexts) == 1:
		// Its one device is cuda:0, unless nothing but a change of settings can explain where that is.
		mayHaveChanged := isElsewhere && !isGuess && ids[0] != 0 && !u.isFromProbe
		return record.Numbering{Devices: slices.Clone(u.contexts), IsGuess: mayHaveChanged || u.isInferred}
	case isElsewhere:
		return record.Numbering{Devices: make([]int, len(u.contexts)), IsGuess: true}
	}
	return record.Numbering{Devices: ids, IsGuess: isGuess || u.isInferred}
}
