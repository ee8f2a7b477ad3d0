package wording

import (
	"strings"

	"whymem/internal/analysis/report"
	"whymem/internal/units"
)

var shortAccounts = map[string]string{report.LiveTensors: "tensors", report.TorchSlack: "slack", report.ContextPart: "context"}

// GPUAccounts is "tensors 9 GiB, slack 1 GiB, context 500 MiB", or "" if the job's memory there is not split.
func GPUAccounts(accounts []report.Part) string {
	var parts []string
	for _, part := range accounts {
		if name := shortAccounts[part.Name]; name != "" {
			parts = append(parts, name+" "+units.Bytes(part.Bytes))
		}
	}
	return strings.Join(parts, ", ")
}

// GPUUse is "12 GiB of 80 GiB", for some memory of the job's on a device. It says so if that is unknown or partial.
func GPUUse(gpu report.GPU, bytes *int64) string {
	use := "an unknown amount"
	if gpu.PeakBytes != nil {
		use = units.Bytes(*bytes)
		if gpu.IsPartial {
			use = "at least " + use
		}
	}
	if gpu.TotalBytes != nil {
		use += " of " + units.Bytes(*gpu.TotalBytes)
	}
	return use
}

// GPUPeak is GPUUse at the job's peak.
func GPUPeak(gpu report.GPU) string { return GPUUse(gpu, gpu.PeakBytes) }
