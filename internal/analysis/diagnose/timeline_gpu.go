package diagnose

import (
	"fmt"
	"slices"

	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/report"
	"whymem/internal/record"
)

func (d *diagnosis) describeGPUTimelines() (timelines []report.GPUTimeline) {
	times := d.gpuTimes()
	for _, gpu := range d.gpus.GPUs {
		isReported := func(device report.GPU) bool { return device.Name == gpu.Label() && device.UUID == gpu.UUID }
		if at := slices.IndexFunc(d.report.GPUs, isReported); at >= 0 {
			timeline, device := timelineOf(gpu, times), d.report.GPUs[at]
			timeline.Key, timeline.IsUnknown, timeline.IsPartial = keyOf(gpu), device.PeakBytes == nil, device.IsPartial
			timelines = append(timelines, timeline)
		}
	}
	return timelines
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

func timelineOf(gpu *ledger.GPU, times []float64) report.GPUTimeline {
	series := func() ledger.Series { return make(ledger.Series, len(times)) }
	context, live, slack, unsplit := series(), series(), series(), series()
	c := report.GPUTimeline{Name: gpu.Label(), ShortName: gpu.ShortLabel(), TotalBytes: max(gpu.Total, 0), Times: times, Held: series(), Used: series()}
	for i, time := range times {
		c.Held[i], c.Used[i] = gpu.Held(time), float64(max(gpu.ReadingAt(time).Used, record.Unknown))
		for _, gpuUsage := range gpu.Usages {
			switch split := gpuUsage.At(time); {
			case !gpuUsage.Exists(time):
			case split.Live < 0:
				unsplit[i] += max(split.Total, 0)
			default:
				context[i], live[i], slack[i] = context[i]+max(split.Context, 0), live[i]+split.Live, slack[i]+split.Slack
			}
		}
	}
	c.Layers = []report.Layer{
		{Key: "context", Name: report.ContextPart, Bytes: context}, {Key: "live-tensors", Name: report.LiveTensors, Bytes: live}, {Key: "slack", Name: report.TorchSlack, Bytes: slack},
		{Key: "unsplit", Name: report.UnsplitPart, Bytes: unsplit},
	}
	return c
}
