// Package metrics renders a running job in Prometheus' text format. What is unknown has no sample, and is never 0.
package metrics

import (
	"math"
	"slices"

	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/report"
	"whymem/internal/record"
)

// BeforeStart is the page of a job of which nothing has been read yet.
func BeforeStart() string { return Verdict(&report.Report{Verdict: report.Inconclusive}) }

// Pulse is what a recording tells every second, without a diagnosis.
func Pulse(r *record.Recording) string {
	var p page
	started := float64(r.Header.Started.UnixMilli()) / 1000
	p.gauge("start_time_seconds", "When the recording began, in Unix time.", started)
	p.gauge("recorded_time_seconds", "When the recording was last written, in Unix time.", started+r.Duration())
	if len(r.Samples) == 0 {
		return p.String()
	}
	p.gauge("summed_rss_bytes", "The RSS of every process added up, as top and Slurm's polling do.", float64(r.LatestRSS()))
	p.gauge("processes", "The job's processes.", float64(len(r.Samples[len(r.Samples)-1].Processes)))
	return p.String()
}

// Verdict is the ledger, the limit, the findings and the GPUs, as at the last sample.
func Verdict(r *report.Report) string {
	var p page
	for _, verdict := range []report.Verdict{report.Healthy, report.Problem, report.Inconclusive} {
		var value float64
		if verdict == r.Verdict {
			value = 1
		}
		p.gauge("verdict", "1 for the verdict that holds.", value, "verdict", string(verdict))
	}
	if timeline := r.Timeline(); len(timeline.Times) > 0 {
		p.ledger(r, timeline)
		p.limit(r.Limit, timeline)
		p.gpus(r, timeline)
	}
	p.findings(r.SumByCause())
	return p.String()
}

func latest(series ledger.Series) float64 { return math.Round(series[len(series)-1]) }

func (p *page) ledger(r *report.Report, timeline *report.Timeline) {
	p.gauge("sample_time_seconds", "When the sample behind the ledger and the verdict was taken, in Unix time.",
		float64(timeline.Started.Unix())+latest(timeline.Times))
	p.gauge("memory_bytes", "The job's memory, with each page counted once.", latest(timeline.Total))
	for _, layer := range timeline.Layers {
		p.gauge("account_bytes", "The job's memory by kind. They add up to whymem_memory_bytes.", latest(layer.Bytes), "account", layer.Key)
	}
	p.gauge("peak_bytes", "The most memory that the job has held.", float64(r.PeakBytes))
	if timeline.IsJudged {
		p.gauge("growth_bytes", "The job's lasting growth since start-up.", float64(r.GrowthBytes))
	}
	if timeline.Charged != nil && latest(timeline.Charged) > 0 {
		p.gauge("cgroup_bytes", "The cgroup's charge, with the page cache and whymem itself.", latest(timeline.Charged))
	}
}

func (p *page) limit(nearest *report.Limit, timeline *report.Timeline) {
	if nearest == nil {
		return
	}
	kind := string(nearest.Kind)
	p.gauge("limit_bytes", "The limit that the job would reach first.", float64(nearest.Bytes), "limit", kind)
	p.gauge("limit_used_bytes", "The job's memory as that limit counts it.", latest(timeline.AgainstLimit), "limit", kind)
	if nearest.SecondsLeft != nil {
		p.gauge("limit_left_seconds", "The time until a growing job reaches that limit.", *nearest.SecondsLeft, "limit", kind)
	}
}

// findings has a series for each cause, so that an alert lasts when the largest site changes.
func (p *page) findings(sums []report.Finding) {
	for _, sum := range sums {
		if sum.Bytes > 0 || !sum.IsSizeUnknown {
			p.gauge("finding_bytes", "The growth or the size of what was found.", float64(sum.Bytes), "cause", sum.Cause)
		}
	}
	for _, sum := range sums {
		p.gauge("finding_bytes_per_second", "How fast it grows.", math.Round(sum.BytesPerSecond), "cause", sum.Cause)
	}
	for _, sum := range sums {
		var site, holder string
		if len(sum.Sites) > 0 {
			site = sum.Sites[0].String()
		}
		if len(sum.Holders) > 0 {
			holder = sum.Holders[0]
		}
		p.gauge("finding_info", "The largest site and holder of what was found.", 1, "cause", sum.Cause, "site", site, "holder", holder)
	}
}

func (p *page) gpus(r *report.Report, timeline *report.Timeline) {
	gpus := slices.DeleteFunc(slices.Clone(timeline.GPUs), func(gpu report.GPUTimeline) bool { return len(gpu.Times) == 0 })
	each := func(name, help string, value func(report.GPUTimeline) (float64, bool)) {
		for _, gpu := range gpus {
			if bytes, isKnown := value(gpu); isKnown {
				p.gauge(name, help, bytes, "gpu", gpu.Key)
			}
		}
	}
	each("gpu_memory_bytes", "What the job is known to hold on a GPU.", func(gpu report.GPUTimeline) (float64, bool) {
		return latest(gpu.Held), !gpu.IsUnknown
	})
	each("gpu_used_bytes", "What everyone holds on it.", func(gpu report.GPUTimeline) (float64, bool) {
		return latest(gpu.Used), latest(gpu.Used) != record.Unknown
	})
	each("gpu_capacity_bytes", "Its size.", func(gpu report.GPUTimeline) (float64, bool) {
		return float64(gpu.TotalBytes), gpu.TotalBytes > 0
	})
	each("gpu_left_seconds", "The time until a growing job fills it.", func(gpu report.GPUTimeline) (float64, bool) {
		device := r.GPUNamed(gpu.Name)
		if device == nil || device.SecondsLeft == nil {
			return 0, false
		}
		return *device.SecondsLeft, true
	})
	for _, gpu := range slices.DeleteFunc(gpus, func(gpu report.GPUTimeline) bool { return gpu.IsUnknown }) {
		for _, layer := range gpu.Layers {
			p.gauge("gpu_account_bytes", "The job's memory on a GPU by kind.", latest(layer.Bytes), "gpu", gpu.Key, "account", layer.Key)
		}
	}
}
