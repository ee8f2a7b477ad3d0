package wording

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"whymem/internal/analysis/report"
	"whymem/internal/units"
)

// Headline is the verdict in one sentence.
func Headline(r *report.Report) string { return amongOuterRanks(r, amongInnerRanks(r, ownHeadline(r))) }

// Claim is the headline for a place that shows the verdict's word beside it.
func Claim(r *report.Report) string { return strings.TrimPrefix(Headline(r), healthyLead) }

const healthyLead = "healthy: "

// ownHeadline is about one recording, whatever its ranks.
func ownHeadline(r *report.Report) string {
	if r.Job.IsUnseen {
		return fmt.Sprintf("the job was not seen: %s runs it out of whymem's sight", r.Conditions.UnseenBy)
	}
	switch host, device := hostHeadline(r), deviceHeadline(r); {
	case device == "":
		return host
	case r.Host.Verdict != report.Problem:
		return device
	case r.RanOutOfGPU() && !r.Job.Death.OfMemory:
		return device + "; on the host, " + host
	default:
		return host + "; and " + device
	}
}

func hostHeadline(r *report.Report) string {
	rate, isGrowing := units.Rate(r.Host.BytesPerSecond), r.Host.BytesPerSecond > 0
	switch {
	case r.Notebook != nil:
		return notebookHeadline(r)
	case r.Host.Verdict != report.Problem:
		return quietHeadline(r)
	case r.Job.Death.OfMemory && isGrowing:
		return Death(r) + "; it had been growing by " + rate
	case r.Job.Death.OfMemory:
		return Death(r)
	case r.Host.IsSaved && isGrowing:
		return fmt.Sprintf("memory grows by %s, and only whymem's relief kept it under %s", rate, r.Limit.Phrase())
	case r.Host.Largest.Traits.IsCapacity:
		return r.Host.Largest.Summary
	case r.Limit != nil && r.Limit.SecondsLeft != nil:
		return "memory grows by " + rate + forecast(r.Limit)
	default:
		return cmp.Or(r.Host.Largest.Traits.Opening, "memory grew by") + " " + units.Bytes(r.Host.Largest.Bytes)
	}
}

// forecast ends the headline of a growing job. The time is from nearestLimit in analysis/diagnose.
func forecast(nearest *report.Limit) string {
	who, is, reaches := "it", "is", "reaches"
	if nearest.Node != "" {
		who = "the ranks on " + nearest.Node
		is, reaches = who+" are", "reach"
	}
	if nearest.UsedBytes >= nearest.Bytes {
		return fmt.Sprintf(", and %s already above %s", is, nearest.Phrase())
	}
	return fmt.Sprintf("; at this rate %s %s %s in %s", who, reaches, nearest.Phrase(), units.Duration(*nearest.SecondsLeft))
}

// quietHeadline is for a host without a problem. Of an attached job it claims no more than the time that was watched.
func quietHeadline(r *report.Report) string {
	watched, peak, attached := units.Duration(r.Job.DurationSeconds), units.Bytes(r.PeakBytes), r.Job.Attached
	switch isHealthy := r.Host.Verdict == report.Healthy; {
	case isHealthy && attached != nil:
		return fmt.Sprintf("healthy in the %s watched: no lasting growth, and a peak of %s", watched, peak)
	case isHealthy:
		return healthyLead + "no lasting growth, and a peak of " + peak
	case attached != nil && attached.IsComplete && r.Host.HasSamples:
		return fmt.Sprintf("%s is too short to judge growth; the job took %s", watched, peak)
	case r.Job.End == report.Running:
		return fmt.Sprintf("too early to judge; the job takes %s so far", peak)
	case !r.Host.HasSamples:
		return "the job ended before it could be measured"
	default:
		return "too short to judge growth; the job took " + peak
	}
}

func notebookHeadline(r *report.Report) string {
	kernel := r.Notebook
	if last := kernel.Cells[len(kernel.Cells)-1]; r.Job.Death.OfMemory && last.IsOpen {
		return Death(r) + ", while " + last.Name + " ran"
	} else if r.Job.Death.OfMemory {
		return Death(r)
	}
	holds := "the kernel holds " + units.Bytes(kernel.Bytes)
	if r.Job.End != report.Running {
		holds = "the kernel held " + units.Bytes(kernel.Bytes) + " at its end"
	}
	if r.Host.Largest == nil {
		return holds + ", and no cell shows a leak"
	}
	return fmt.Sprintf("%s, of which %s has piled up", holds, units.Bytes(min(r.GrowthBytes, kernel.Bytes)))
}

// deviceHeadline is "" unless there is a finding on a GPU.
func deviceHeadline(r *report.Report) string {
	largest := r.LargestOnGPU
	if largest == nil {
		return ""
	}
	if at := slices.IndexFunc(r.GPUs, func(gpu report.GPU) bool { return gpu.RanOut }); at >= 0 {
		return deviceFailure(r.GPUs[at])
	}
	switch soonest := soonestFull(r.GPUs); {
	case soonest != nil && soonest.SecondsLeft != nil:
		return fmt.Sprintf("GPU memory grows by %s; at this rate it fills %s in %s", units.Rate(soonest.BytesPerSecond),
			report.Capacity(soonest.Name, *cmp.Or(soonest.TotalBytes, new(int64))), units.Duration(*soonest.SecondsLeft))
	case soonest != nil:
		return fmt.Sprintf("GPU memory grows by %s on %s", units.Rate(soonest.BytesPerSecond), soonest.Name)
	case largest.IsSizeUnknown:
		return "the job takes memory on " + largest.GPUs[0] + " for no work"
	default:
		return fmt.Sprintf("the job takes %s on %s for no work", units.Bytes(largest.Bytes), largest.GPUs[0])
	}
}

func deviceFailure(gpu report.GPU) string {
	sentence := "CUDA ran out of memory on " + gpu.Name
	if gpu.IsFailureGuess {
		sentence = "the job failed with " + gpu.Name + " full, most likely for lack of its memory"
	}
	if gpu.BytesPerSecond > 0 {
		sentence += "; the job had been growing there by " + units.Rate(gpu.BytesPerSecond)
	}
	return sentence
}

// soonestFull returns the growing device with the least time left, or else the fastest; or nil.
func soonestFull(gpus []report.GPU) *report.GPU {
	growing := slices.DeleteFunc(slices.Clone(gpus), func(gpu report.GPU) bool { return gpu.BytesPerSecond <= 0 })
	if len(growing) == 0 {
		return nil
	}
	never := new(math.Inf(1))
	return new(slices.MinFunc(growing, func(a, b report.GPU) int {
		return cmp.Or(cmp.Compare(*cmp.Or(a.SecondsLeft, never), *cmp.Or(b.SecondsLeft, never)), cmp.Compare(b.BytesPerSecond, a.BytesPerSecond))
	}))
}
