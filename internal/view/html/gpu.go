package html

import (
	"slices"

	"whymem/internal/analysis/diagnose"
	"whymem/internal/units"
)

// mostTenants bounds each of a device's two lists: the job's processes, and the others.
const mostTenants = 20

// device is a GPU with its chart, which is nil if the job is not known to have held anything on it.
type device struct {
	diagnose.GPU
	Chart *chart
	// Unlisted counts the processes that were cut from its lists. IsSplit is set if torch told what any holds.
	Unlisted int
	IsSplit  bool
}

func deviceOf(report *diagnose.Report, gpu diagnose.GPU) device {
	d := device{GPU: gpu, Chart: gpuChart(report, gpu)}
	d.Processes, d.Others = first(gpu.Processes, mostTenants), first(gpu.Others, mostTenants)
	d.Unlisted = len(gpu.Processes) + len(gpu.Others) - len(d.Processes) - len(d.Others)
	d.IsSplit = slices.ContainsFunc(d.Processes, func(p diagnose.GPUProcess) bool { return p.LiveBytes != nil })
	return d
}

func gpuChart(report *diagnose.Report, gpu diagnose.GPU) *chart {
	courses := report.Course().GPUs
	at := slices.IndexFunc(courses, func(course diagnose.GPUCourse) bool { return course.Name == gpu.Name })
	if at < 0 || courses[at].Held.Peak() < units.KiB {
		return nil
	}
	course := courses[at]
	// The legend and the table under it speak of the same moment, where that is a peak.
	peak := slices.Index(course.Times, gpu.AtSeconds)
	if peak < 0 || course.Held[peak] < course.Held.Peak() {
		peak = peakOf(course.Held)
	}
	kept := thin(max(gpuSpans/len(courses), 1), course.Held, course.Used).with(peak)
	c := newChart(course.Times, report.Job.DurationSeconds, course.Held, course.Layers, kept)
	c.Title, c.Peak = "The job's memory on "+name(gpu.Name), slices.Index(c.kept, peak)
	c.stackByKey(course.Layers)
	if used := bridged(course.Used); used.Peak() > 0 && differs(used, course.Held) {
		c.addLine("in use by anyone", "rss", used).IsOff = false
	}
	c.addLimit("the device's size", course.TotalBytes, gpu.RanOut)
	if gpu.RanOut {
		c.Events = []event{{Time: milliseconds(gpu.AtSeconds), Name: "out of memory", Detail: "the device ran out of memory"}}
	}
	return c
}
