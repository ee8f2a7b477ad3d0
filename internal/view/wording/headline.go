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
	case r.Forecast != nil:
		return forecast(r)
	default:
		return cmp.Or(r.Host.Largest.Traits.Opening, "memory grew by") + " " + units.Bytes(r.Host.Largest.Bytes)
	}
}

// forecast is the headline of a growing job. Its figures are from forecast.go in analysis/diagnose.
func forecast(r *report.Report) string {
	nearest, f, what := r.Limit, r.Forecast, "memory"
	if r.Host.Largest.Traits.IsOfPeaks {
		what = "the peak of each step"
	}
	grows := what + " grows by " + units.Rate(f.BytesPerSecond)
	if r.Job.HasEnded() {
		grows = fmt.Sprintf("%s grew by %s, at %s", what, units.Bytes(r.Host.GrownBytes), units.Rate(f.BytesPerSecond))
	}
	who, is, reaches := "it", "is", "reaches"
	if nearest.Node != "" {
		who = "the ranks on " + nearest.Node
		is, reaches = who+" are", "reach"
	}
	switch {
	case nearest.UsedBytes >= nearest.Bytes:
		return fmt.Sprintf("%s, and %s already above %s", grows, is, nearest.Phrase())
	case nearest.SecondsLeft != nil && r.Job.HasEnded():
		return fmt.Sprintf("%s; if the job ran on, %s would reach %s in %s", grows, who, nearest.Phrase(), timeLeft(nearest))
	case nearest.SecondsLeft != nil:
		return fmt.Sprintf("%s; at this rate %s %s %s in %s", grows, who, reaches, nearest.Phrase(), timeLeft(nearest))
	case f.Shape == report.Levelling:
		level := between(units.Bytes(f.LevelBytes[0]), units.Bytes(f.LevelBytes[1]))
		return fmt.Sprintf("%s grew by %s, and is levelling off at %s", what, units.Bytes(r.Host.GrownBytes), level)
	case f.Shape == report.Slowing:
		return fmt.Sprintf("%s grew by %s, ever more slowly; it is too early to say how far, so run it for about %s",
			what, units.Bytes(r.Host.GrownBytes), units.Duration(f.RunForSeconds))
	default:
		return fmt.Sprintf("%s; it is too early to say whether that lasts, so run it for about %s", grows, units.Duration(f.RunForSeconds))
	}
}

func timeLeft(nearest *report.Limit) string {
	if ends := nearest.SecondsLeftRange; ends != nil {
		return between(units.Duration(ends[0]), units.Duration(ends[1]))
	}
	return "about " + units.Duration(*nearest.SecondsLeft)
}

// between is "5 to 7 min", "50 min to 2 h" or "about 5 min".
func between(low, high string) string {
	number, unit, _ := strings.Cut(low, " ")
	switch _, highsUnit, _ := strings.Cut(high, " "); {
	case low == high:
		return "about " + low
	case unit == highsUnit && !strings.Contains(unit, " "):
		return number + " to " + high
	default:
		return low + " to " + high
	}
}

// Stayed is " after a rise of 300 MiB that stayed", or "".
func Stayed(r *report.Report) string {
	if r.StayedBytes == 0 {
		return ""
	}
	return " after a rise of " + units.Bytes(r.StayedBytes) + " that stayed"
}

// quietHeadline is for a host without a problem. Of an attached job it claims no more than the time that was watched.
func quietHeadline(r *report.Report) string {
	watched, peak, attached := units.Duration(r.Job.DurationSeconds), units.Bytes(r.PeakBytes), r.Job.Attached
	if gpu := r.LeadingGPU(); gpu != nil && gpu.PeakBytes != nil && len(r.Findings) == 0 {
		peak += " on the host and " + units.Bytes(*gpu.PeakBytes) + " on " + gpu.Name
	}
	switch isHealthy := r.Host.Verdict == report.Healthy; {
	case r.Host.HasPaused:
		return fmt.Sprintf("memory grew by %s and has paused; it is too early to say that it has ended", units.Bytes(r.GrowthBytes))
	case isHealthy && attached != nil:
		return fmt.Sprintf("healthy in the %s watched: no lasting growth%s, and a peak of %s", watched, Stayed(r), peak)
	case isHealthy:
		return healthyLead + "no lasting growth" + Stayed(r) + ", and a peak of " + peak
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
		sentence := "GPU memory grows by %s; at this rate it fills %s in %s"
		if r.Job.HasEnded() {
			sentence = "GPU memory grew by %s; if the job ran on, it would fill %s in %s"
		}
		return fmt.Sprintf(sentence, units.Rate(soonest.BytesPerSecond),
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
