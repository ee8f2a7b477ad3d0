package svg

import (
	"slices"

	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/report"
	"whymem/internal/units"
)

func (c *canvas) gpus(r *report.Report, height float64) {
	var known []report.GPUTimeline
	for _, gpu := range r.Timeline().GPUs {
		if gpu.IsUnknown || len(gpu.Times) == 0 {
			c.remark(gpu.Name + ": how much of it the job held is not known")
		} else {
			known = append(known, gpu)
		}
	}
	if len(known) > maxStackedGPUs {
		c.gpuLines(known, height, r.Job.DurationSeconds)
		return
	}
	if len(known) > 1 {
		height = low
	}
	for _, gpu := range known {
		c.gpuStack(gpu, height, r.Job.DurationSeconds)
	}
}

func gpuName(gpu report.GPUTimeline) string {
	if gpu.IsPartial {
		return gpu.Name + ", at least"
	}
	return gpu.Name
}

func (c *canvas) gpuStack(gpu report.GPUTimeline, height, seconds float64) {
	p := c.panel(gpuName(gpu), plotRight, height, seconds, scaleFor(max(gpu.Held.Peak(), gpu.Used.Peak()), float64(gpu.TotalBytes)))
	peak := gpu.Times[gpu.Held.PeakIndex()]
	layers := slices.Clone(gpu.Layers)
	for i := range layers {
		if layers[i].Name == report.UnsplitPart {
			layers[i].Name = "the job's, not split"
		}
	}
	l := p.stack(ledger.Track{Times: gpu.Times, Bytes: gpu.Held}, layers, peak)
	if gpu.Used.Peak() > 0 && gpu.Used.DiffersFrom(gpu.Held, visibleShare) {
		l.line(p, ledger.Track{Times: gpu.Times, Bytes: gpu.Used}, rssPen, "everyone's, at the most")
	}
	if gpu.TotalBytes > 0 {
		l.limit(p, gpu.TotalBytes, "the device's "+units.Bytes(gpu.TotalBytes))
	}
}

func (c *canvas) gpuLines(gpus []report.GPUTimeline, height, seconds float64) {
	var peak float64
	total := gpus[0].TotalBytes
	for _, gpu := range gpus {
		peak = max(peak, gpu.Held.Peak())
		if gpu.TotalBytes != total {
			total = 0
		}
	}
	p := c.panel("GPUs", plotRight, max(height, lineHeight*float64(len(gpus)+1)), seconds, scaleFor(peak, float64(total)))
	l := &legend{c, p.top + 10}
	l.title("held at the most", "")
	for i, gpu := range gpus {
		l.line(p, ledger.Track{Times: gpu.Times, Bytes: gpu.Held}, seriesPen(i), gpuName(gpu))
	}
	p.limit(float64(total), "each device's "+units.Bytes(total))
}
