package text

import (
	"fmt"
	"slices"
	"strings"

	"whymem/internal/analysis/report"
	"whymem/internal/units"
)

func knownSize(bytes *int64) string {
	if bytes == nil {
		return "unknown"
	}
	return units.Bytes(*bytes)
}

func isOnHost(finding report.Finding) bool { return !finding.IsOnGPU() }

// troubledGPU returns the device that ran out, or else that of the largest finding about one; or nil.
func troubledGPU(r *report.Report) *report.GPU {
	at := slices.IndexFunc(r.GPUs, func(gpu report.GPU) bool { return gpu.RanOut })
	if first := slices.IndexFunc(r.Findings, report.Finding.IsOnGPU); at < 0 && first >= 0 {
		at = slices.IndexFunc(r.GPUs, func(gpu report.GPU) bool { return gpu.Name == r.Findings[first].GPUs[0] })
	}
	if at < 0 {
		return nil
	}
	return &r.GPUs[at]
}

// gpuPeak is "12 GiB of 80 GiB", and says so where that is not all.
func gpuPeak(gpu report.GPU) string {
	peak := "an unknown amount"
	if gpu.PeakBytes != nil {
		if peak = units.Bytes(*gpu.PeakBytes); gpu.IsPartial {
			peak = "at least " + peak
		}
	}
	if gpu.TotalBytes != nil {
		peak += " of " + units.Bytes(*gpu.TotalBytes)
	}
	return peak
}

// gpuLedger is the accounts in short, or "" if they are not known.
func gpuLedger(gpu report.GPU) string {
	var parts []string
	for _, part := range gpu.Ledger {
		if name := shortAccounts[part.Name]; name != "" {
			parts = append(parts, name+" "+units.Bytes(part.Bytes))
		}
	}
	return strings.Join(parts, ", ")
}

var shortAccounts = map[string]string{report.LiveTensors: "tensors", report.TorchSlack: "slack", report.ContextPart: "context"}

// hasChart is false of a device on which the job is not known to have held anything.
func hasChart(gpu *report.GPU) bool {
	return gpu != nil && slices.ContainsFunc(gpu.Totals, func(point report.Point) bool { return point.Bytes > 0 })
}

func (p *page) gpuChart(gpu report.GPU) {
	name := strings.TrimSuffix(gpu.Name+", "+gpu.Model, ", ")
	p.chart(gpu.Totals, [chartRows]string{name, "the job's peak is " + gpuPeak(gpu), gpuLedger(gpu)})
}

// gpuLine sums up the job's use of GPUs in one line.
func (p *page) gpuLine(r *report.Report) {
	gpus := slices.DeleteFunc(slices.Clone(r.GPUs), func(gpu report.GPU) bool { return len(gpu.Processes) == 0 })
	switch {
	case len(gpus) == 1:
		p.line("gpu: %s", strings.TrimSuffix(gpuPeak(gpus[0])+" on "+gpus[0].Name+": "+gpuLedger(gpus[0]), ": "))
	case len(gpus) > 1 && r.GPUPeakBytes == nil:
		p.line("gpu: an unknown amount on %d GPUs", len(gpus))
	case len(gpus) > 1:
		p.line("gpu: %s on %d GPUs; the most is %s on %s", knownSize(r.GPUPeakBytes), len(gpus), gpuPeak(gpus[0]), gpus[0].Name)
	}
}

// fullGPU is a device's chart and everyone on it.
func (p *page) fullGPU(gpu report.GPU) {
	p.styled(bold, "%s: %s", gpu.Name, strings.Trim(gpu.Model+", "+gpu.UUID, ", "))
	captions := [chartRows]string{"the job's peak is " + gpuPeak(gpu), "growth: " + units.Bytes(gpu.GrowthBytes)}
	if gpu.SecondsLeft != nil {
		captions[2] = "full in " + units.Duration(*gpu.SecondsLeft)
	}
	if hasChart(&gpu) {
		p.chart(gpu.Totals, captions)
	}
	moment := "at the job's peak"
	if gpu.RanOut {
		moment = "when it ran out"
	}
	p.line("%9s  in use %s, %s into the run", knownSize(gpu.UsedBytes), moment, units.Duration(gpu.AtSeconds))
	for _, part := range gpu.Ledger {
		if len(gpu.Ledger) > 1 || part.Name != report.UnsplitPart {
			p.line("%9s  %s", units.Bytes(part.Bytes), part.Name)
		}
	}
	for _, process := range first(gpu.Processes, fullParts) {
		p.line("%9s  process %d (%s)%s", knownSize(process.Bytes), process.PID, process.Command, processDetails(process))
	}
	for _, other := range first(gpu.Others, fullParts) {
		whose := ", not the job's"
		if other.IsUnattributed {
			whose = ""
		}
		p.line("%9s  %s%s", knownSize(other.Bytes), other.Describe(), whose)
	}
	p.blank()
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
			details, knownSize(process.LiveBytes), knownSize(process.SlackBytes), knownSize(process.ContextBytes))
	default:
		return details
	}
}
