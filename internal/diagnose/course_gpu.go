package diagnose

import (
	"slices"

	"whymem/internal/ledger"
	"whymem/internal/record"
)

// GPUCourse is one of the report's GPUs over time. All of them have the same Times, which are not the host's.
type GPUCourse struct {
	Name string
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
		if slices.ContainsFunc(a.report.GPUs, isReported) {
			courses = append(courses, courseOf(gpu, times))
		}
	}
	return courses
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
