package nvml

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"
)

// ErrNoGPU marks the errors which mean that a job here has no GPU to use, so that there is nothing to tell.
var ErrNoGPU = errors.New("no NVIDIA GPU")

// Reading is the state of every device that we may open, in nvidia-smi's order.
type Reading struct {
	At      time.Time // when it began
	Version string
	Devices []Device
}

// Unknown stands for a number that the driver does not give.
const Unknown = -1

// Info is what seldom changes about a device. It converts to record.Device, which documents the fields.
type Info struct {
	ID              int
	UUID, Name      string
	Index, Instance int
	Total           int64
	Trouble         string
}

// Device is a GPU or a MIG instance. Its ID is not set, and one that was lost from the start has no UUID.
type Device struct {
	Info
	// Parent is the UUID of an instance's GPU.
	Parent    string
	Used      int64
	Processes []Process
}

// driver is an initialised NVML.
type driver struct {
	*bridge
	version string
	devices []*device
	lists   []list
}

type device struct {
	Device
	handle  uint64
	refusal status // why there is no handle
	// unsupported holds the functions that are not worth calling again.
	unsupported map[string]bool
	// sampledUpTo is the time of the last sample of utilisation, in microseconds, and listed the PIDs seen then.
	sampledUpTo uint64
	listed      []Process
}

func openDriver(b *bridge) (*driver, error) {
	switch result := b.call("nvmlInit_v2"); {
	case result == libraryNotFound || result == driverNotLoaded || result.isForbidden():
		return nil, fmt.Errorf("%w: %w", ErrNoGPU, result)
	case result != success:
		return nil, cmp.Or(b.failure, fmt.Errorf("NVML did not start: %w", result))
	}
	d := &driver{bridge: b, version: b.text("nvmlSystemGetDriverVersion"), lists: findLists(b)}
	count, result := b.number("nvmlDeviceGetCount_v2")
	if result != success {
		return nil, cmp.Or(b.failure, fmt.Errorf("NVML did not count the GPUs: %w", result))
	}
	for index := range int(count) {
		d.addGPU(index)
	}
	if b.failure == nil && len(d.devices) == 0 {
		return nil, fmt.Errorf("%w: driver %s shows none that this process may use", ErrNoGPU, d.version)
	}
	return d, b.failure
}

// addGPU adds the GPU, or else its MIG instances: a split GPU tells of its memory only to a privileged user.
func (d *driver) addGPU(index int) {
	handle, result := d.number("nvmlDeviceGetHandleByIndex_v2", index)
	if result.isForbidden() {
		return
	}
	gpu := d.describe(handle, result, index, Unknown)
	before := len(d.devices)
	for number := range d.maxInstances(gpu) {
		if handle, result := d.number("nvmlDeviceGetMigDeviceHandleByIndex", gpu.handle, number); result == success {
			instance := d.describe(handle, result, index, number)
			instance.Parent = gpu.UUID
			d.devices = append(d.devices, instance)
		}
	}
	if len(d.devices) == before {
		d.devices = append(d.devices, gpu)
	}
}

func (d *driver) maxInstances(gpu *device) int {
	const enabled = 1
	current, pending := make([]byte, 4), make([]byte, 4)
	isTold := gpu.refusal == success && d.call("nvmlDeviceGetMigMode", gpu.handle, current, pending) == success
	if !isTold || native.Uint32(current) != enabled {
		return 0
	}
	count, _ := d.number("nvmlDeviceGetMaxMigDeviceCount", gpu.handle)
	return int(count)
}

func (d *driver) describe(handle uint64, result status, index, instance int) *device {
	found := &device{handle: handle, refusal: result, unsupported: map[string]bool{}, sampledUpTo: uint64(time.Now().UnixMicro())}
	found.Index, found.Instance, found.Total = index, instance, Unknown
	if result == success {
		found.UUID, found.Name = d.text("nvmlDeviceGetUUID", handle), d.text("nvmlDeviceGetName", handle)
	}
	return found
}

func (d *driver) read() (Reading, error) {
	reading := Reading{At: time.Now(), Version: d.version}
	for _, of := range d.devices {
		of.Used, of.Processes, of.Trouble = Unknown, nil, ""
		memory, processes := of.refusal, of.refusal
		if of.refusal == success {
			memory, processes = d.readMemory(of), d.readProcesses(of)
		}
		switch {
		case memory != success && memory == processes:
			of.Trouble = "cannot be read: " + memory.Error()
		case processes != success:
			of.Trouble = "its processes cannot be listed: " + processes.Error()
		case memory != success:
			of.Trouble = "its memory cannot be read: " + memory.Error()
		}
		reading.Devices = append(reading.Devices, of.Device)
	}
	return reading, d.failure
}

// readMemory prefers the second version, which leaves the driver's own reserve out of what is used, as nvidia-smi does.
func (d *driver) readMemory(of *device) status {
	const sizeV2, versionV2 = 40, 2 << 24
	memory := make([]byte, sizeV2)
	native.PutUint32(memory, sizeV2|versionV2)
	total, used := memory[8:], memory[32:]
	result := d.call("nvmlDeviceGetMemoryInfo_v2", of.handle, memory)
	if result != success {
		total, used = memory[0:], memory[16:]
		result = d.call("nvmlDeviceGetMemoryInfo", of.handle, memory)
	}
	if result == success {
		of.Total, of.Used = size(total), size(used)
	}
	return result
}

// size reads a number of bytes. All ones means that the driver does not know.
func size(field []byte) int64 { return max(int64(native.Uint64(field)), Unknown) }

// number calls a function whose last argument receives a count or a handle.
func (b *bridge) number(function string, arguments ...any) (uint64, status) {
	out := make([]byte, 8) // both our architectures are little-endian, so a narrower number reads right
	result := b.call(function, append(arguments, out)...)
	return native.Uint64(out), result
}

// text calls a function whose last arguments are a buffer and its length. It returns "" on a failure.
func (b *bridge) text(function string, arguments ...any) string {
	const longest = 96
	out := make([]byte, longest)
	if b.call(function, append(arguments, out, longest)...) != success {
		return ""
	}
	return unix.ByteSliceToString(out)
}
