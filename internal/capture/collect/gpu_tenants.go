package collect

import (
	"os/user"
	"slices"
	"strconv"

	"whymem/internal/record"
	"whymem/internal/sys/nvml"
)

// tenant is who a PID of the driver's is: one of the job's processes, or else as the line says.
type tenant struct {
	process *process
	line    record.GPUProcessUsage
}

// attribute turns a reading into the usage of the devices that the job can see or uses.
func (c *Collector) attribute(reading nvml.Reading) (usages []record.DeviceUsage) {
	g := &c.gpu
	tenants := map[int]tenant{}
	for _, device := range reading.Devices {
		usage := record.DeviceUsage{ID: device.ID, Used: device.Used}
		for _, listed := range device.Processes {
			who, isKnown := tenants[listed.PID]
			if !isKnown {
				who = c.identifyTenant(listed.PID)
				tenants[listed.PID] = who
			}
			if who.process != nil {
				who.line = record.GPUProcessUsage{Process: who.process.ID}
				c.noteContext(who.process, device.ID, listed.Kind)
			}
			who.line.Bytes, who.line.Busy = listed.Bytes, listed.Busy
			usage.Processes = addTenant(usage.Processes, who.line)
		}
		usages = append(usages, usage)
	}
	g.tenants = tenants
	return slices.DeleteFunc(usages, func(usage record.DeviceUsage) bool { return !g.shown[usage.ID] })
}

// addTenant merges a process that is listed under the IDs of several threads.
func addTenant(tenants []record.GPUProcessUsage, next record.GPUProcessUsage) []record.GPUProcessUsage {
	for i, t := range tenants {
		if t.Process != 0 && t.Process == next.Process {
			tenants[i].Bytes, tenants[i].Busy = max(t.Bytes, next.Bytes), eitherBusy(t.Busy, next.Busy)
			return tenants
		}
	}
	return append(tenants, next)
}

func (c *Collector) identifyTenant(pid int) tenant {
	unattributed := tenant{line: record.GPUProcessUsage{PID: pid, Unattributed: true}}
	before, wasListed := c.gpu.tenants[pid]
	switch {
	case pid == 0:
		return unattributed
	case c.getsForeignPIDs():
		// A PID of the host's that equals one of ours does so by chance.
		if p := c.findGPUUser(func(_ *process, u *gpuUser) bool { return u.hostPID == pid }); p != nil {
			return tenant{process: p}
		}
		return unattributed
	case c.tree.byPID[pid] != nil:
		return tenant{process: c.tree.byPID[pid]}
	case wasListed && !before.line.Unattributed:
		return before // the driver can go on listing a process, or a thread, that has ended
	}
	handle := c.Proc.Process(pid)
	defer handle.Close()
	stat, absent := handle.Stat()
	// It may have ended since the reading, as it will if the context came at teardown.
	if p := c.findGPUUser(func(p *process, _ *gpuUser) bool {
		return p.PID == pid && (absent != nil || stat.Started == p.stat.Started)
	}); p != nil {
		return tenant{process: p}
	}
	owner, err := handle.Owner()
	switch {
	case err == nil && c.tree.byPID[owner.Group] != nil:
		return tenant{process: c.tree.byPID[owner.Group]}
	case err != nil || stat.Ended: // one of the job's can come and go between two ticks
		return unattributed
	}
	return tenant{line: record.GPUProcessUsage{PID: pid, Program: owner.Program, User: userName(owner.UID)}}
}

func (c *Collector) getsForeignPIDs() bool {
	return nvml.GivesHostPIDs(c.gpu.driver.Version) && !c.Proc.HasHostPIDs()
}

func userName(uid int) string {
	if account, err := user.LookupId(strconv.Itoa(uid)); err == nil {
		return account.Username
	}
	return "uid " + strconv.Itoa(uid)
}
