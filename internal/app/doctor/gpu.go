package doctor

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"whymem/internal/capture/launch"
	"whymem/internal/sys/nvml"
	"whymem/internal/sys/procfs"
	"whymem/internal/units"
)

func gpu(proc *procfs.FS) Check {
	monitor := nvml.Watch(nvml.Options{Start: launch.StartBackground, Environment: os.Environ(), Pause: func(time.Duration) time.Duration { return time.Hour }})
	defer monitor.Stop()
	first := <-monitor.Updates
	switch {
	case errors.Is(first.Err, nvml.ErrNoGPU):
		return Check{Works, "GPU", first.Err.Error()} // nothing is lost
	case first.Err != nil:
		return Check{Missing, "GPU", first.Err.Error() + "; device memory would go unseen"}
	}
	found := "driver " + first.Version + ", " + inventory(first.Devices)
	if lost := shortcoming(proc, first.Reading); lost != "" {
		return Check{Partly, "GPU", found + "; " + lost}
	}
	return Check{Works, "GPU", found}
}

func inventory(devices []nvml.Device) string {
	var kinds []string
	counts := map[string]int{}
	for _, device := range devices {
		kind := cmp.Or(device.Name, "unknown")
		if device.Total != nvml.Unknown {
			kind += " (" + units.Bytes(device.Total) + ")"
		}
		counts[kind]++
		if counts[kind] == 1 {
			kinds = append(kinds, kind)
		}
	}
	for i, kind := range kinds {
		kinds[i] = fmt.Sprintf("%d x %s", counts[kind], kind)
	}
	return strings.Join(kinds, ", ")
}

func shortcoming(proc *procfs.FS, reading nvml.Reading) string {
	for _, device := range reading.Devices {
		if device.Trouble != "" {
			return fmt.Sprintf("GPU %d: %s", device.Index, device.Trouble)
		}
		if slices.ContainsFunc(device.Processes, func(p nvml.Process) bool { return p.Bytes == nvml.Unknown }) {
			return "it does not say how much each process holds"
		}
	}
	if nvml.GivesHostPIDs(reading.Version) && !proc.HasHostPIDs() {
		return "it names processes by the host's PIDs, so a job's go unrecognised; start the container with --pid=host"
	}
	return ""
}
