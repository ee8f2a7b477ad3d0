package diagnose

import (
	"fmt"
	"slices"

	"whymem/internal/analysis/ledger"
	"whymem/internal/record"
)

// GPUCourse is one of the report's GPUs over time. All of them have the same Times, which are not the host's.
type GPUCourse struct {
	// Key is "gpu3" or "gpu3-mig1" by nvidia-smi's numbers, or else "cuda0". Name is as in the report.
	Key, Name string
	// IsUnknown is set if nothing is known of what the job held, and IsPartial if Held lacks some of it.
	IsUnknown, IsPartial bool
	// TotalBytes is the device's size, or 0 if that is not known.
	TotalBytes int64
	Times      []float64
	// Layers add up to Held, which is what the job is known to have held.
	Layers []Layer
	Held   ledger.Series
	// Used is everyone's memory on the device, or record.Unknown.
	Used ledger.Series
}

func (a *analysis) describeGPUCourses() (courses []GPUCourse) {
	times := a.gpuTimes()
	for _, gpu := range a.GPUs {
		isReported := func(device GPU) bool { return device.Name == gpu.Label() && device.UUID == gpu.UUID }
		if at := slices.IndexFunc(a.report.GPUs, isReported); at >= 0 {
			course, device := courseOf(gpu, times), a.report.GPUs[at]
			course.Key, course.IsUnknown, course.IsPartial = keyOf(gpu), device.PeakBytes == nil, device.IsPartial
			courses = append(courses, course)
		}
	}
	return courses
}

func keyOf(gpu *ledger.GPU) string {
	switch {
	case gpu.Index != record.Unknown && gpu.Instance != record.Unknown:
		return fmt.Sprintf("gpu%d-mig%d", gpu.Index, gpu.Instance)
	case gpu.Index != record.Unknown:
		return fmt.Sprint("gpu", gpu.Index)
	case len(gpu.Ordinals) > 0:
		return fmt.Sprint("cuda", gpu.Ordinals[0])
	default:
		return fmt.Sprint("device", gpu.ID)
	}
}

// OnGPUs is what the job is known to have held on all devices together. It is empty if nothing is known.
func (c *Course) OnGPUs() (held ledger.Track) {
	for _, gpu := range c.GPUs {
		if gpu.IsUnknown {
			continue
		}
		if held.Times == nil {
			held = ledger.Track{Times: gpu.Times, Bytes: make(ledger.Series, len(gpu.Times))}
		}
		held.Bytes.Add(gpu.Held)
	}
	return held
}

func courseOf(gpu *ledger.GPU, times []float64) GPUCourse {
	series := func() ledger.Series { return make(ledger.Series, len(times)) }
	context, live, slack, unsplit := series(), series(), series(), series()
	c := GPUCourse{Name: gpu.Label(), TotalBytes: max(gpu.Total, 0), Times: times, Held: series(), Used: series()}
	for i, time := range times {
		c.Held[i], c.Used[i] = gpu.Held(time), float64(max(gpu.ReadingAt(time).Used, record.Unknown))
		for _, tenancy := range gpu.Tenancies {
			switch split := tenancy.At(time); {
			case !tenancy.Exists(time):
			case split.Live < 0:
				unsplit[i] += max(split.Total, 0)
			default:
				context[i], live[i], slack[i] = context[i]+max(split.Context, 0), live[i]+split.Live, slack[i]+split.Slack
			}
		}
	}
	c.Layers = []Layer{
		{"context", ContextPart, context}, {"live-tensors", LiveTensors, live}, {"slack", TorchSlack, slack},
		{"unsplit", UnsplitPart, unsplit},
	}
	return c
}
