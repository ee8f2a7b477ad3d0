package nvml

import (
	"cmp"
	"fmt"
	"slices"
)

const (
	// widestEntry is the room given to each entry of any table, so that a wrong stride cannot overrun it.
	widestEntry = 32
	// firstEntries, in entries, suits nearly every table, and maxEntries keeps one within the bridge's memory.
	firstEntries, maxEntries = 128, 16384
	// A table can grow between two calls, so a short buffer is doubled, a few times.
	maxTries = 4
)

// Kind is the list that a process is in.
type Kind int

// The kinds. A process that is in several lists has the first.
const (
	MPSClient Kind = iota
	Compute
	Graphics
)

// Process is a holder of a context.
type Process struct {
	// PID is the driver's, which in a container may be a thread's ID, or the host's PID.
	PID   int
	Kind  Kind
	Bytes int64
	// Busy is whether it ran anything since the reading before, and nil where the driver does not say.
	Busy *bool
}

// GivesHostPIDs reports whether a driver of this version, or of none known, ignores the caller's PID namespace.
func GivesHostPIDs(version string) bool {
	firstTranslating, release := []int{535, 113}, make([]int, 2)
	_, _ = fmt.Sscanf(version, "%d.%d", &release[0], &release[1])
	return slices.Compare(release, firstTranslating) < 0
}

// list is the newest function that the driver has for one kind of process.
type list struct {
	kind     Kind
	function string
	stride   int
}

func findLists(b *bridge) (lists []list) {
	versions := []list{{function: "_v3", stride: 24}, {function: "_v2", stride: 24}, {stride: 16}}
	// Some drivers of the 535 branch lengthened the entries of _v3. Only their other symbols give them away.
	if b.has("nvmlDeviceGetConfComputeMemSizeInfo") && !b.has("nvmlDeviceGetRunningProcessDetailList") {
		versions[0].stride = 32
	}
	for kind, name := range []string{MPSClient: "MPSCompute", Compute: "Compute", Graphics: "Graphics"} {
		for _, version := range versions {
			if function := "nvmlDeviceGet" + name + "RunningProcesses" + version.function; b.has(function) {
				lists = append(lists, list{Kind(kind), function, version.stride})
				break
			}
		}
	}
	return lists
}

// readProcesses returns the status of the compute list. The others only add to it.
func (d *driver) readProcesses(of *device) status {
	outcome := functionNotFound
	for _, l := range d.lists {
		entries, result := of.table(l.function, l.stride, func(count, room []byte) status {
			return d.call(l.function, of.handle, count, room)
		})
		if l.kind == Compute {
			outcome = result
		}
		for _, entry := range entries {
			// No context is empty: 0 is what some drivers say of a process that they cannot look up.
			of.add(Process{PID: int(native.Uint32(entry)), Kind: l.kind, Bytes: cmp.Or(size(entry[8:]), Unknown)})
		}
	}
	slices.SortStableFunc(of.Processes, func(a, b Process) int { return a.PID - b.PID })
	if len(of.Processes) > 0 {
		d.readUtilisation(of)
	}
	of.listed = of.Processes
	return outcome
}

// add merges the entries of one process, each of which has all its memory. PID 0 stands for any that has no number here.
func (of *device) add(process Process) {
	if at := indexOf(of.Processes, process.PID); at >= 0 && process.PID != 0 {
		of.Processes[at].Bytes = max(of.Processes[at].Bytes, process.Bytes)
		return
	}
	of.Processes = append(of.Processes, process)
}

func indexOf(processes []Process, pid int) int {
	return slices.IndexFunc(processes, func(p Process) bool { return p.PID == pid })
}

func (d *driver) readUtilisation(of *device) {
	const function, stride, percent = "nvmlDeviceGetProcessUtilization", 32, 100
	samples, result := of.table(function, stride, func(count, room []byte) status {
		return d.call(function, of.handle, room, count, of.sampledUpTo)
	})
	if result != success && result != notFound {
		return
	}
	since, isAccountedFor := of.sampledUpTo, true
	for _, sample := range samples {
		pid, at := int(native.Uint32(sample)), native.Uint64(sample[8:])
		var use uint32 // of the cores, the memory, the encoder or the decoder
		for field := range slices.Chunk(sample[16:], 4) {
			use = max(use, native.Uint32(field))
		}
		if at <= since || use > percent { // some drivers count entries that they never filled in
			continue
		}
		of.sampledUpTo = max(of.sampledUpTo, at)
		switch worker := indexOf(of.Processes, pid); {
		case use == 0:
		case worker >= 0:
			of.Processes[worker].Busy = new(true)
		case indexOf(of.listed, pid) < 0:
			isAccountedFor = false
		}
	}
	// Work under a PID that is in no list may be anyone's, and an MPS client's is put down to the server.
	for i, process := range of.Processes {
		if process.Busy == nil && isAccountedFor && process.Kind != MPSClient {
			of.Processes[i].Busy = new(false)
		}
	}
}

// table returns the entries of a function that is told its room, and answers with the count that it has or needs.
func (of *device) table(function string, stride int, call func(count, room []byte) status) ([][]byte, status) {
	if of.unsupported[function] {
		return nil, notSupported
	}
	entries := firstEntries
	for range maxTries {
		count, room := native.AppendUint32(nil, uint32(entries)), make([]byte, entries*widestEntry)
		result := call(count, room)
		found := int(native.Uint32(count))
		switch result {
		case success:
			return slices.Collect(slices.Chunk(room[:min(found, entries)*stride], stride)), success
		case insufficientSize:
			entries = min(2*max(found, entries), maxEntries)
		default:
			of.unsupported[function] = result == notSupported || result == functionNotFound
			return nil, result
		}
	}
	return nil, insufficientSize
}
