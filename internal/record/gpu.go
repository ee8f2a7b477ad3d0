package record

// Unknown stands for a size or a number that the driver would not give. Zero always means measured zero.
const Unknown = -1

// Device is a GPU, or a MIG instance of one. A later line with the same ID replaces it.
type Device struct {
	ID   int    `json:"id"` // from 1
	UUID string `json:"uuid"`
	Name string `json:"name"`
	// Index is nvidia-smi's number of the GPU, and Instance its number of the MIG device on that, or Unknown.
	Index    int   `json:"index"`
	Instance int   `json:"instance"`
	Total    int64 `json:"total"`
	// Trouble says why the device, or its list of processes, could not be read.
	Trouble string `json:"trouble,omitempty"`
}

// Driver is what NVML says of itself. A later line replaces it.
type Driver struct {
	Version string `json:"version,omitempty"`
	// Trouble says why readings stopped or never began, as when the driver hung.
	Trouble string `json:"trouble,omitempty"`
}

// GPUSample is one reading of NVML. It lists every device that the job can see or uses.
type GPUSample struct {
	Time    float64       `json:"t"`
	Devices []DeviceUsage `json:"devices"`
}

// DeviceUsage is one device in a GPUSample.
type DeviceUsage struct {
	ID        int               `json:"id"`
	Used      int64             `json:"used"`
	Processes []GPUProcessUsage `json:"tenants,omitempty"`
}

// GPUProcessUsage is a process that has a context on a device.
type GPUProcessUsage struct {
	// Process is set for one of the job's. Any other has the driver's PID, and its Program and User where we can see them.
	Process int    `json:"process,omitempty"`
	PID     int    `json:"pid,omitempty"`
	Program string `json:"program,omitempty"`
	User    string `json:"user,omitempty"`
	// Unattributed is set where the driver's PID names no process that we can see, so that it may be the job's.
	Unattributed bool  `json:"unattributed,omitempty"`
	Bytes        int64 `json:"bytes"`
	// Busy is whether it ran anything since the sample before, and nil where the driver does not say.
	Busy *bool `json:"busy,omitempty"`
}

// Numbering is how one process's code names the devices. A later line for the process replaces it.
type Numbering struct {
	Process int `json:"process"`
	// Devices has the ID of cuda:0, of cuda:1 and so on, with 0 for one that is not known.
	Devices []int `json:"devices"`
	// IsGuess is set where CUDA's order of unlike GPUs may differ from this one.
	IsGuess bool `json:"is_guess,omitempty"`
}

// TorchSample is what torch's allocators count in one process, which has itself initialised CUDA.
type TorchSample struct {
	Time    float64 `json:"t"`
	Process int     `json:"process"`
	// Devices lists those on which the process has a context.
	Devices []TorchUsage `json:"devices"`
	// Pinned is the page-locked host memory that torch holds, used or cached; Unknown where torch does not count it.
	Pinned int64 `json:"pinned"`
}

// TorchUsage is one device in a TorchSample.
type TorchUsage struct {
	Ordinal int `json:"ordinal"` // the N of cuda:N
	// Allocated is live tensors, and Reserved those plus the cache. PeakAllocated is since the start, unless the job reset it.
	Allocated     int64 `json:"allocated"`
	Reserved      int64 `json:"reserved"`
	PeakAllocated int64 `json:"peak_allocated"`
	// Fragments is free memory in segments that cannot be released. It leaves out expandable segments.
	Fragments int64 `json:"fragments,omitempty"`
	// Allocations and Failures count the requests so far, and those of them that raised an out-of-memory error.
	Allocations int64 `json:"allocations"`
	Failures    int64 `json:"failures,omitempty"`
}

// Context is the creation of a CUDA context, as seen from inside. Time is when it was noticed.
type Context struct {
	Time    float64 `json:"t"`
	Process int     `json:"process"`
	Ordinal int     `json:"ordinal"`
	Stack   StackID `json:"stack,omitempty"`
}

// GPUFailure is a CUDA out-of-memory error that ended a process.
type GPUFailure struct {
	Time    float64 `json:"t"`
	Process int     `json:"process"`
	// Message is the error's first line, and the figures of any later ones. Stack is where it was raised, and is 0 if it came from another process.
	Message string  `json:"message"`
	Stack   StackID `json:"stack,omitempty"`
}

// DeviceHeld is device memory that was allocated while the process's live tensors grew, and that stayed.
type DeviceHeld struct {
	// Held has the stack that allocated it and the bytes on the device. Without a census it has no Reach and no Link.
	Held
	Ordinal int `json:"ordinal"`
	Count   int `json:"count"`
}

// Survivors is the tensors of one process that outlived a stretch of growth. Links are as in a Census.
type Survivors struct {
	Time    float64      `json:"t"`
	Process int          `json:"process"`
	Links   []Link       `json:"links,omitempty"`
	Held    []DeviceHeld `json:"held"`
}

// DevicePeak is a process's tensors on one device when they took the most, or else when the device last ran out.
// A later line for the same process and device replaces it.
type DevicePeak struct {
	Time      float64 `json:"t"`
	Process   int     `json:"process"`
	Ordinal   int     `json:"ordinal"`
	Allocated int64   `json:"allocated"`
	Reserved  int64   `json:"reserved"`
	// Refused is the request that failed, or 0. Stack made that request, or the one that reached the peak.
	Refused int64     `json:"refused,omitempty"`
	Stack   StackID   `json:"stack,omitempty"`
	Tensors []Tensors `json:"tensors,omitempty"`
}

// Tensors is those of a DevicePeak that one stack made. Since is when that stack was first seen to have any, or 0.
type Tensors struct {
	Stack             StackID `json:"stack,omitempty"`
	Bytes             int64   `json:"bytes"`
	Since             float64 `json:"since,omitempty"`
	IsMadeInBackward  bool    `json:"is_made_in_backward,omitempty"`
	IsFreedInBackward bool    `json:"is_freed_in_backward,omitempty"`
}

// GPULine is a line about GPUs. Exactly one field is set.
type GPULine struct {
	Driver    *Driver      `json:"driver,omitempty"`
	Device    *Device      `json:"device,omitempty"`
	Numbering *Numbering   `json:"numbering,omitempty"`
	Sample    *GPUSample   `json:"sample,omitempty"`
	Torch     *TorchSample `json:"torch,omitempty"`
	Context   *Context     `json:"context,omitempty"`
	Failure   *GPUFailure  `json:"failure,omitempty"`
	Survivors *Survivors   `json:"survivors,omitempty"`
	Peak      *DevicePeak  `json:"peak,omitempty"`
}

// GPU is all that a recording holds about GPUs. It is empty where there was no driver.
type GPU struct {
	Driver     Driver
	Devices    map[int]Device
	Numberings map[int]Numbering // by process
	Samples    []GPUSample
	Torch      []TorchSample
	Contexts   []Context
	Failures   []GPUFailure
	Survivors  []Survivors
	Peaks      []DevicePeak
}

func (g *GPU) add(line GPULine) {
	if g.Devices == nil {
		g.Devices, g.Numberings = map[int]Device{}, map[int]Numbering{}
	}
	switch {
	case line.Driver != nil:
		g.Driver = *line.Driver
	case line.Device != nil:
		g.Devices[line.Device.ID] = *line.Device
	case line.Numbering != nil:
		g.Numberings[line.Numbering.Process] = *line.Numbering
	case line.Sample != nil:
		if len(g.Samples) == 0 || line.Sample.Time >= g.Samples[len(g.Samples)-1].Time {
			g.Samples = append(g.Samples, *line.Sample)
		}
	case line.Torch != nil:
		if len(g.Torch) == 0 || line.Torch.Time >= g.Torch[len(g.Torch)-1].Time {
			g.Torch = append(g.Torch, *line.Torch)
		}
	case line.Context != nil:
		g.Contexts = append(g.Contexts, *line.Context)
	case line.Failure != nil:
		g.Failures = append(g.Failures, *line.Failure)
	case line.Survivors != nil:
		g.Survivors = append(g.Survivors, *line.Survivors)
	case line.Peak != nil:
		isOther := func(peak DevicePeak) bool {
			return peak.Process != line.Peak.Process || peak.Ordinal != line.Peak.Ordinal
		}
		g.Peaks = append(kept(g.Peaks, isOther), *line.Peak)
	}
}
