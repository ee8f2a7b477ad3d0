package textchart

import (
	"fmt"
	"slices"
	"strings"

	"whymem/internal/analysis/report"
	"whymem/internal/units"
	"whymem/internal/view/wording"
)

const (
	chartWidth, chartHeight = 40, 3
	// maxProcesses bounds each of a device's two lists: the job's processes, and the others.
	maxProcesses = 15
)

// captioned is a chart with a caption beside each line.
func captioned(points []report.Point, captions [chartHeight]string) []string {
	var times, values []float64
	for _, point := range points {
		times, values = append(times, point.Seconds), append(values, float64(point.Bytes))
	}
	columns := Resample(times, values, 0, chartWidth)
	lines := Chart(columns, max(slices.Max(columns), 1), chartHeight)
	for i, caption := range captions {
		lines[i] += "  " + caption
	}
	return lines
}

// Overview charts the host, the GPU that has a problem, or both. It is empty for a job without samples.
func Overview(r *report.Report) []string {
	if len(r.Totals) == 0 {
		return nil
	}
	var limit string
	if r.Limit != nil {
		limit = fmt.Sprintf("%s counts against %s", units.Bytes(r.Limit.UsedBytes), r.Limit.Phrase())
	}
	gpu, peak := r.ProblemGPU(), units.Bytes(r.PeakBytes)
	lines := []string{fmt.Sprintf("%9s  on the host: %s", peak, jobCaption(r))}
	if gpu == nil || len(r.HostFindings()) > 0 {
		lines = captioned(r.Totals, [chartHeight]string{jobCaption(r), "real use " + peak + "; " + wording.OtherPeaks(r), limit})
	}
	if !gpu.HasUsage() {
		return lines
	}
	name := strings.TrimSuffix(gpu.Name+", "+gpu.Model, ", ")
	accounts := strings.Join(wording.GPUAccounts(gpu.Ledger), ", ")
	return append(lines, captioned(gpu.Totals, [chartHeight]string{name, peakCaption(*gpu), accounts})...)
}

func jobCaption(r *report.Report) string {
	job := units.Plural(r.Job.MostProcesses, "process", "processes") + ", " + units.Duration(r.Job.DurationSeconds)
	if len(r.LeadRanks) == 1 {
		job = fmt.Sprintf("rank %d: %s", r.LeadRanks[0], job)
	} else if len(r.LeadRanks) > 1 {
		job = r.Job.Host + ": " + job
	}
	switch code := r.Job.ExitCode; {
	case r.Job.End == report.Running:
		job += " so far"
	case code != nil && *code != 0:
		job += fmt.Sprintf(", exit status %d", *code)
	}
	return job
}

func peakCaption(gpu report.GPU) string { return "the job's peak is " + wording.GPUPeak(gpu) }

// Device is a GPU's title, and then its chart and every process on it.
func Device(gpu report.GPU) (title string, lines []string) {
	captions := [chartHeight]string{peakCaption(gpu), "growth: " + units.Bytes(gpu.GrowthBytes)}
	if gpu.SecondsLeft != nil {
		captions[2] = "full in " + units.Duration(*gpu.SecondsLeft)
	}
	if gpu.HasUsage() {
		lines = captioned(gpu.Totals, captions)
	}
	add := func(bytes *int64, format string, arguments ...any) {
		lines = append(lines, fmt.Sprintf("%9s  ", wording.Size(bytes))+fmt.Sprintf(format, arguments...))
	}
	moment := "at the job's peak"
	if gpu.RanOut {
		moment = "when it ran out"
	}
	add(gpu.UsedBytes, "in use %s, %s into the run", moment, units.Duration(gpu.AtSeconds))
	for _, part := range gpu.Ledger {
		if len(gpu.Ledger) > 1 || part.Name != report.UnsplitPart {
			add(&part.Bytes, "%s", part.Name)
		}
	}
	for _, process := range gpu.Processes[:min(len(gpu.Processes), maxProcesses)] {
		add(process.Bytes, "process %d (%s)%s", process.PID, process.Command, processDetails(process))
	}
	for _, other := range gpu.Others[:min(len(gpu.Others), maxProcesses)] {
		whose := ", not the job's"
		if other.IsUnattributed {
			whose = ""
		}
		add(other.Bytes, "%s%s", other.Describe(), whose)
	}
	return gpu.Name + ": " + strings.Trim(gpu.Model+", "+gpu.UUID, ", "), lines
}

func processDetails(process report.GPUProcess) string {
	var details string
	if process.Ordinal != nil {
		details = fmt.Sprint(", as cuda:", *process.Ordinal)
	}
	switch {
	case process.IsStray:
		return details + ": a stray context"
	case process.LiveBytes != nil:
		return fmt.Sprintf("%s: tensors %s, slack %s, context %s",
			details, wording.Size(process.LiveBytes), wording.Size(process.SlackBytes), wording.Size(process.ContextBytes))
	default:
		return details
	}
}
