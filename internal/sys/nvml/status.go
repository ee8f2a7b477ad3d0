package nvml

import "fmt"

// status is NVML's nvmlReturn_t.
type status int

const (
	broken           status = -1 // ours: the bridge has failed
	success          status = 0
	notSupported     status = 3
	noPermission     status = 4
	notFound         status = 6
	insufficientSize status = 7
	driverNotLoaded  status = 9
	libraryNotFound  status = 12
	functionNotFound status = 13
	gpuIsLost        status = 15
	resetRequired    status = 16
	blockedBySystem  status = 17
	versionMismatch  status = 18
)

var meanings = map[status]string{
	notSupported:     "not supported",
	noPermission:     "no permission",
	insufficientSize: "too many to list",
	driverNotLoaded:  "the driver is not loaded",
	libraryNotFound:  "libnvidia-ml.so.1 is not on the loader's path",
	functionNotFound: "the driver is too old",
	gpuIsLost:        "the GPU has fallen off the bus",
	resetRequired:    "the GPU needs a reset",
	blockedBySystem:  "blocked by the operating system",
	versionMismatch:  "the library's version is not the loaded driver's",
}

func (s status) Error() string {
	if meaning, ok := meanings[s]; ok {
		return meaning
	}
	return fmt.Sprintf("NVML error %d", int(s))
}

// isForbidden is true of a device that a cgroup or its file's mode hides, from CUDA as from us.
func (s status) isForbidden() bool { return s == noPermission || s == blockedBySystem }
