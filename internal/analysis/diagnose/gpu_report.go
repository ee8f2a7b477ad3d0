package diagnose

import (
	"cmp"
	"slices"

	"whymem/internal/analysis/ledger"
	"whymem/internal/record"
)

// GPU is a device that the job used, or failed to. A size that is not known is nil.
type GPU struct {
	// Name is "cuda:1 (nvidia-smi 3)". Ordinals has the job's numbers for it, and Index has nvidia-smi's.
	Name           string `json:"name"`
	Model          string `json:"model"`
	UUID           string `json:"uuid"`
	Ordinals       []int  `json:"cuda_ordinals"`
	IsOrdinalGuess bool   `json:"is_ordinal_guess"`
	Index          *int   `json:"index"`
	Instance       *int   `json:"mig_instance"`
	TotalBytes     *int64 `json:"total_bytes"`
	// PeakBytes and GrowthBytes are the job's. IsPartial is set if the peak lacks what the driver would not tell.
	PeakBytes   *int64   `json:"peak_bytes"`
	IsPartial   bool     `json:"is_partial"`
	GrowthBytes int64    `json:"growth_bytes"`
	SecondsLeft *float64 `json:"seconds_left"`
	RanOut      bool     `json:"ran_out"`
	// The next four are as at AtSeconds: when the device ran out, or else at the job's peak on it.
	AtSeconds float64      `json:"at_seconds"`
	UsedBytes *int64       `json:"used_bytes"`
	Ledger    []Part       `json:"ledger"`
	Processes []GPUProcess `json:"processes"`
	Others    []GPUTenant  `json:"others"`
	Timeline  []Point      `json:"timeline"`
}

// GPUProcess is one of the job's processes on a device. One that was not there at AtSeconds is given at its own peak.
type GPUProcess struct {
	PID          int    `json:"pid"`
	Command      string `json:"command"`
	Ordinal      *int   `json:"cuda_ordinal"`
	Bytes        *int64 `json:"bytes"`
	LiveBytes    *int64 `json:"live_bytes"`
	SlackBytes   *int64 `json:"slack_bytes"`
	ContextBytes *int64 `json:"context_bytes"`
	IsStray      bool   `json:"is_stray"`
}

// GPUTenant is a process on a device that is not known to be the job's.
type GPUTenant struct {
	PID            int    `json:"pid"`
	Program        string `json:"program"`
	User           string `json:"user"`
	Bytes          *int64 `json:"bytes"`
	IsUnattributed bool   `json:"is_unattributed"`
}

// The accounts of a device.
const (
	LiveTensors = "live tensors"
	TorchSlack  = "allocator slack"
	ContextPart = "context and other libraries"
	UnsplitPart = "not split, for lack of torch's figures"
)

func known[Out int | int64, In int | int64 | float64](value In) *Out {
	if value < 0 {
		return nil
	}
	return new(Out(value))
}

func largerFirst(a, b *int64) int {
	unknown := new(int64(record.Unknown))
	return cmp.Compare(*cmp.Or(b, unknown), *cmp.Or(a, unknown))
}

// gpuTimes is when the devices were read: by the driver, and by torch where the driver was silent.
func (a *analysis) gpuTimes() (times []float64) {
	for _, sample := range a.GPU.Samples {
		times = append(times, sample.Time)
	}
	for _, sample := range a.GPU.Torch {
		if len(times) == 0 || sample.Time > times[len(times)-1] {
			times = append(times, sample.Time)
		}
	}
	return times
}

func (g *gpuAnalysis) describeDevices() {
	r, times := g.report, g.gpuTimes()
	all := make(ledger.Series, len(times))
	for _, gpu := range g.GPUs {
		if len(gpu.Tenancies) == 0 && !g.ranOutOn(gpu) && !g.mayUse(gpu) {
			continue
		}
		held := ledger.Track{}
		for _, time := range times {
			held.Add(time, gpu.Held(time))
		}
		all.Add(held.Bytes)
		device := g.describeDevice(gpu, held)
		if r.GPUs = append(r.GPUs, device); device.PeakBytes != nil && len(gpu.Tenancies) > 0 {
			r.GPUGrowthBytes = cmp.Or(r.GPUGrowthBytes, new(int64))
			*r.GPUGrowthBytes += device.GrowthBytes
			r.GPUPeakBytes = new(int64(all.Peak()))
		}
	}
	slices.SortStableFunc(r.GPUs, func(a, b GPU) int { return largerFirst(a.PeakBytes, b.PeakBytes) })
}

func (g *gpuAnalysis) describeDevice(gpu *ledger.GPU, held ledger.Track) GPU {
	device := GPU{
		Name: gpu.Label(), Model: gpu.Name, UUID: gpu.UUID, Ordinals: orEmpty(gpu.Ordinals), IsOrdinalGuess: gpu.IsGuess,
		Index: known[int](gpu.Index), Instance: known[int](gpu.Instance), TotalBytes: known[int64](gpu.Total),
		GrowthBytes: int64(g.grown[gpu]), RanOut: g.ranOutOn(gpu), SecondsLeft: g.secondsLeft(gpu),
		Processes: []GPUProcess{}, Timeline: []Point{},
	}
	device.IsPartial = g.mayUse(gpu) && len(gpu.Tenancies) == 0 ||
		slices.ContainsFunc(gpu.Tenancies, func(t *ledger.Tenancy) bool { return len(t.Driver.Times) == 0 })
	peak := held.Bytes.Peak()
	if peak > 0 || !device.IsPartial {
		device.PeakBytes = new(int64(peak))
		for i, time := range held.Times {
			device.Timeline = withPoint(device.Timeline, Point{time, int64(held.Bytes[i])}, g.Duration())
		}
	}
	switch {
	case device.RanOut:
		device.AtSeconds = g.failure.time
	case peak > 0:
		device.AtSeconds = fullestTime(gpu, held)
	default:
		device.AtSeconds = peakTime(unattributedOn(gpu))
	}
	reading := gpu.ReadingAt(device.AtSeconds)
	device.UsedBytes, device.Ledger, device.Others = known[int64](reading.Used), ledgerOf(gpu, device.AtSeconds), othersIn(reading)
	for _, tenancy := range gpu.Tenancies {
		split := tenancy.At(device.AtSeconds)
		if !tenancy.Exists(device.AtSeconds) || split.Total < 0 {
			split = tenancy.At(cmp.Or(peakTime(tenancy.Driver), peakTime(tenancy.Reserved)))
		}
		device.Processes = append(device.Processes, GPUProcess{
			PID: tenancy.Process.PID, Command: g.commandOf(tenancy), Ordinal: known[int](tenancy.Ordinal),
			Bytes: known[int64](split.Total), LiveBytes: known[int64](split.Live), SlackBytes: known[int64](split.Slack),
			ContextBytes: known[int64](split.Context), IsStray: g.strays[tenancy],
		})
	}
	slices.SortStableFunc(device.Processes, func(a, b GPUProcess) int { return largerFirst(a.Bytes, b.Bytes) })
	return device
}

// peakTime is the time of the middle of a track's highest values, which is clear of start-up and teardown; or 0.
func peakTime(track ledger.Track) float64 {
	var times []float64
	peak := track.Bytes.Peak()
	for i, bytes := range track.Bytes {
		if bytes == peak {
			times = append(times, track.Times[i])
		}
	}
	if len(times) == 0 {
		return 0
	}
	return times[len(times)/2]
}

// fullestTime is when the job had the most live tensors at about its peak. The peak lasts beyond them, since torch
// keeps what is freed.
func fullestTime(gpu *ledger.GPU, held ledger.Track) float64 {
	const about = 0.95
	var live ledger.Track
	peak := held.Bytes.Peak()
	for i, time := range held.Times {
		var bytes float64
		for _, tenancy := range gpu.Tenancies {
			bytes += max(tenancy.At(time).Live, 0)
		}
		if held.Bytes[i] >= about*peak {
			live.Add(time, held.Bytes[i]+bytes)
		}
	}
	return peakTime(live)
}

func ledgerOf(gpu *ledger.GPU, time float64) []Part {
	bytes := map[string]float64{}
	for _, tenancy := range gpu.Tenancies {
		switch split := tenancy.At(time); {
		case !tenancy.Exists(time):
		case split.Live < 0:
			bytes[UnsplitPart] += max(split.Total, 0)
		default:
			bytes[LiveTensors] += split.Live
			bytes[TorchSlack] += split.Slack
			bytes[ContextPart] += max(split.Context, 0)
		}
	}
	parts := []Part{}
	for _, name := range ranked(bytes) {
		parts = append(parts, Part{Name: name, Identity: name, Bytes: int64(bytes[name])})
	}
	return parts
}

func othersIn(reading ledger.Reading) []GPUTenant {
	others := []GPUTenant{}
	for _, tenant := range reading.Tenants {
		if tenant.Process == 0 {
			others = append(others, GPUTenant{tenant.PID, tenant.Program, tenant.User, known[int64](tenant.Bytes), tenant.Unattributed})
		}
	}
	slices.SortStableFunc(others, func(a, b GPUTenant) int { return largerFirst(a.Bytes, b.Bytes) })
	return others
}

func (a *analysis) commandOf(tenancy *ledger.Tenancy) string {
	if member := a.Members[tenancy.Process.ID]; member != nil {
		return member.Team.Command
	}
	return "an unknown program"
}

// RanOutOfGPU is true if CUDA ran out of memory on any device.
func (r *Report) RanOutOfGPU() bool {
	return slices.ContainsFunc(r.GPUs, func(gpu GPU) bool { return gpu.RanOut })
}
