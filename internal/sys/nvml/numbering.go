package nvml

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Settings are the variables by which CUDA numbers devices. One that is not set is nil.
type Settings struct{ VisibleDevices, DeviceOrder *string }

// SettingsOf finds them in an environment. Of duplicates it takes the first, as getenv does.
func SettingsOf(environment []string) (s Settings) {
	for _, entry := range slices.Backward(environment) {
		switch name, value, _ := strings.Cut(entry, "="); name {
		case "CUDA_VISIBLE_DEVICES":
			s.VisibleDevices = &value
		case "CUDA_DEVICE_ORDER":
			s.DeviceOrder = &value
		}
	}
	return s
}

// leadingNumber is what CUDA takes from an entry, as strtoul would: "1gpu" is 1.
var leadingNumber = regexp.MustCompile(`^\+?\d+`)

// Number returns the IDs of cuda:0, cuda:1 and so on, with 0 for one that cannot be told. The devices are those of a
// Reading, which leaves out what a cgroup hides. CUDA does so too, and Slurm's numbers allow for it.
func Number(devices []Device, s Settings) (ids []int, isGuess bool) {
	gpus := byGPU(devices)
	if s.VisibleDevices == nil {
		// Where there are MIG instances CUDA shows nothing else, and how many of them depends on its version.
		if instances := slices.DeleteFunc(slices.Clone(devices), isWhole); len(instances) > 0 {
			return idsOf(instances), len(instances) > 1
		}
		return idsOf(devices), isOrderInDoubt(gpus, s)
	}
	for entry := range strings.SplitSeq(*s.VisibleDevices, ",") {
		entry = strings.TrimSpace(entry)
		var named []Device
		switch index, err := strconv.Atoi(leadingNumber.FindString(entry)); {
		case err == nil && index < len(gpus):
			named, isGuess = gpus[index], isGuess || isOrderInDoubt(gpus, s)
		case strings.HasPrefix(entry, "GPU-"):
			named = only(gpus, func(gpu []Device) bool {
				return strings.HasPrefix(gpu[0].UUID, entry) || strings.HasPrefix(gpu[0].Parent, entry)
			})
		case strings.HasPrefix(entry, "MIG-"):
			named = only(slices.Collect(slices.Chunk(devices, 1)), func(one []Device) bool { return strings.HasPrefix(one[0].UUID, entry) })
			if named == nil && strings.HasPrefix(entry, "MIG-GPU-") { // the old form, by IDs that we do not read
				ids = append(ids, 0)
				continue
			}
		}
		if named == nil {
			break // an invalid entry ends the list
		}
		if slices.Contains(ids, named[0].ID) {
			return nil, false // a repeated one empties it
		}
		ids, isGuess = append(ids, named[0].ID), isGuess || len(named) > 1
	}
	return ids, isGuess
}

func isWhole(d Device) bool { return d.Instance == Unknown }

// byGPU gives each GPU as itself, or as its instances.
func byGPU(devices []Device) (gpus [][]Device) {
	for i, device := range devices {
		if i == 0 || device.Index != devices[i-1].Index {
			gpus = append(gpus, nil)
		}
		gpus[len(gpus)-1] = append(gpus[len(gpus)-1], device)
	}
	return gpus
}

// isOrderInDoubt is true where CUDA, which puts the fastest first, may not follow the bus. It may also skip a lost GPU.
func isOrderInDoubt(gpus [][]Device, s Settings) bool {
	followsBus := s.DeviceOrder != nil && *s.DeviceOrder == "PCI_BUS_ID"
	return len(gpus) > 1 && slices.ContainsFunc(gpus, func(gpu []Device) bool {
		return gpu[0].UUID == "" || (!followsBus && gpu[0].Name != gpus[0][0].Name)
	})
}

// only returns the group that matches, or nil if none or several do.
func only(groups [][]Device, matches func([]Device) bool) []Device {
	at := slices.IndexFunc(groups, matches)
	if at < 0 || slices.ContainsFunc(groups[at+1:], matches) {
		return nil
	}
	return groups[at]
}

func idsOf(devices []Device) (ids []int) {
	for _, device := range devices {
		ids = append(ids, device.ID)
	}
	return ids
}
