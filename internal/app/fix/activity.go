package fix

import (
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"whymem/internal/record"
	"whymem/internal/sys/procfs"
	"whymem/internal/units"
)

// A process that reads a model from a slow disk uses little CPU, but grows by more than this between two readings.
const settledGrowth = units.MiB

// activity watches a service from outside. It never connects to it, so the service sees the load alone.
type activity struct {
	tree     *tree
	recorder int
	// listeners are the sockets that it was last seen to listen on.
	listeners []netip.AddrPort
}

// usage is a reading of each of the service's processes.
type usage struct {
	at        time.Time
	processes map[identity]procfs.Stat
}

func (a *activity) read() usage {
	processes := a.tree.descendants(a.recorder, 0)
	maps.DeleteFunc(processes, func(_ identity, stat procfs.Stat) bool { return stat.IsCensus })
	return usage{time.Now(), processes}
}

// isCalmSince is true if the same processes have not grown, and have used less than some share of a core.
func (u usage) isCalmSince(before usage, share float64) bool {
	var ticks, growth int64
	for id, stat := range u.processes {
		was, isKnown := before.processes[id]
		if !isKnown {
			return false
		}
		ticks, growth = ticks+stat.CPU-was.CPU, growth+stat.Resident-was.Resident
	}
	return len(u.processes) > 0 && growth < settledGrowth && float64(ticks)/record.CPUTicks < share*u.at.Sub(before.at).Seconds()
}

func (a *activity) findListeners() {
	var pids []int
	for id := range a.read().processes {
		pids = append(pids, id.pid)
	}
	if found := a.tree.proc.Listeners(pids); len(found) > 0 {
		a.listeners = found
	}
}

func (a *activity) isListening() bool { return len(a.listeners) > 0 }

func (a *activity) addresses() string {
	var names []string
	for _, address := range a.listeners {
		if address.IsValid() {
			names = append(names, address.String())
		}
	}
	if len(names) == 0 && a.isListening() {
		return "a Unix socket"
	}
	slices.Sort(names)
	return strings.Join(slices.Compact(names), " and ")
}
