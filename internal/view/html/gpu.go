package html

import (
	"slices"

	"whymem/internal/analysis/report"
	"whymem/internal/units"
)

// maxGPUProcesses bounds each of a device's two lists: the job's processes, and the others.
const maxGPUProcesses = 20

// device is a GPU with its chart, which is nil if the job is not known to have held anything on it.
type device struct {
	report.GPU
	Chart *chart
	// Unlisted counts the processes that were cut from its lists. IsSplit is set if torch told what any holds.
	Unlisted int
	IsSplit  bool
}

func deviceOf(r *report.Report, gpu report.GPU) device {
	d := device{GPU: gpu, Chart: gpuChart(r, gpu)}
	d.Processes, d.Others = first(gpu.Processes, maxGPUProcesses), first(gpu.Others, maxGPUProcesses)
	d.Unlisted = len(gpu.Processes) + len(gpu.Others) - len(d.Processes) - len(d.Others)
	d.IsSplit = slices.ContainsFunc(d.Processes, func(p report.GPUProcess) bool { return p.LiveBytes != nil })
	return d
}

func gpuChart(r *report.Report, gpu report.GPU) *chart {
	timelines := r.Timeline().GPUs
	at := slices.IndexFunc(timelines, func(timeline report.GPUTimeline) bool { return timeline.Name == gpu.Name })
	if at < 0 || timelines[at].Held.Peak() < units.KiB {
		return nil
	}
	timeline := timelines[at]
	// The legend and the table under it speak of the same moment, where that is a peak.
	peak := slices.Index(timeline.Times, gpu.AtSeconds)
	if peak < 0 || timeline.Held[peak] < timeline.Held.Peak() {
		peak = timeline.Held.PeakIndex()
	}
	kept := downsample(max(gpuSpans/len(timelines), 1), timeline.Held, timeline.Used).with(peak)
	c := newChart(timeline.Times, r.Job.DurationSeconds, timeline.Held, timeline.Layers, kept)
	c.Title, c.Peak = "The job's memory on "+name(gpu.Name), slices.Index(c.kept, peak)
	c.stackByKey(timeline.Layers)
	if used := withGapsFilled(timeline.Used); used.Peak() > 0 && used.DiffersFrom(timeline.Held, visibleShare) {
		c.addLine("in use by anyone", "rss", used).IsOff = false
	}
	c.addLimit("the device's size", timeline.TotalBytes, gpu.RanOut)
	if gpu.RanOut {
		c.Events = []event{{Time: milliseconds(gpu.AtSeconds), Name: "out of memory", Detail: "the device ran out of memory"}}
	}
	return c
}
