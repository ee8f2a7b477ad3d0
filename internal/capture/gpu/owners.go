package gpu

import (
	osuser "os/user"
	"slices"
	"strconv"

	"whymem/internal/capture/proctree"
	"whymem/internal/record"
	"whymem/internal/sys/nvml"
)

// owner is what stands behind a PID that the driver lists: one of the job's processes, or else what line says.
type owner struct {
	process *proctree.Process
	line    record.GPUProcessUsage
}

// attribute turns a reading into the usage of the devices that the job can see or uses.
func (g *Tracker) attribute(reading nvml.Reading) (usages []record.DeviceUsage) {
	owners := map[int]owner{}
	for _, device := range reading.Devices {
		usage := record.DeviceUsage{ID: device.ID, Used: device.Used}
		for _, listed := range device.Processes {
			who, isKnown := owners[listed.PID]
			if !isKnown {
				who = g.identifyOwner(listed.PID)
				owners[listed.PID] = who
			}
			if who.process != nil {
				who.line = record.GPUProcessUsage{Process: who.process.ID}
				g.noteContext(who.process, device.ID, listed.Kind)
			}
			who.line.Bytes, who.line.Busy = listed.Bytes, listed.Busy
			usage.Processes = addUsage(usage.Processes, who.line)
		}
		usages = append(usages, usage)
	}
	g.owners = owners
	return slices.DeleteFunc(usages, func(usage record.DeviceUsage) bool { return !g.shown[usage.ID] })
}

// addUsage merges a process that is listed under the IDs of several threads.
func addUsage(usages []record.GPUProcessUsage, next record.GPUProcessUsage) []record.GPUProcessUsage {
	for i, t := range usages {
		if t.Process != 0 && t.Process == next.Process {
			usages[i].Bytes, usages[i].Busy = max(t.Bytes, next.Bytes), eitherBusy(t.Busy, next.Busy)
			return usages
		}
	}
	return append(usages, next)
}

func (g *Tracker) identifyOwner(pid int) owner {
	unattributed := owner{line: record.GPUProcessUsage{PID: pid, Unattributed: true}}
	before, wasListed := g.owners[pid]
	switch {
	case pid == 0:
		return unattributed
	case g.getsForeignPIDs():
		// A PID of the host's that equals one of ours does so by chance.
		if p := g.findUser(func(_ *proctree.Process, u *user) bool { return u.hostPID == pid }); p != nil {
			return owner{process: p}
		}
		return unattributed
	case g.Tree.ByPID[pid] != nil:
		return owner{process: g.Tree.ByPID[pid]}
	case wasListed && !before.line.Unattributed:
		return before // the driver can go on listing a process, or a thread, that has ended
	}
	handle := g.Tree.Proc.Process(pid)
	defer handle.Close()
	stat, absent := handle.Stat()
	// It may have ended since the reading, as it will if the context came at teardown.
	if p := g.findUser(func(p *proctree.Process, _ *user) bool {
		return p.PID == pid && (absent != nil || stat.Started == p.Stat.Started)
	}); p != nil {
		return owner{process: p}
	}
	account, err := handle.Owner()
	switch {
	case err == nil && g.Tree.ByPID[account.Group] != nil:
		return owner{process: g.Tree.ByPID[account.Group]}
	case err != nil || stat.Ended: // one of the job's can come and go between two ticks
		return unattributed
	}
	return owner{line: record.GPUProcessUsage{PID: pid, Program: account.Program, User: userName(account.UID)}}
}

func (g *Tracker) getsForeignPIDs() bool {
	return nvml.GivesHostPIDs(g.driver.Version) && !g.Tree.Proc.HasHostPIDs()
}

func userName(uid int) string {
	if account, err := osuser.LookupId(strconv.Itoa(uid)); err == nil {
		return account.Username
	}
	return "uid " + strconv.Itoa(uid)
}
