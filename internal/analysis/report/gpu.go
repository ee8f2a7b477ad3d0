package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"whymem/internal/record"
	"whymem/internal/units"
)

// GPU is a device that the job used, or failed to. A size that is not known is nil.
type GPU struct {
	// Name is "cuda:1 (nvidia-smi 3)". Ordinals has the job's numbers for it, and Index has nvidia-smi's.
	Name           string `json:"name"`
	Model          string `json:"model"`
	UUID           string `json:"uuid"`
	Ordinals       []int  `json:"cuda_ordinals"`
	IsOrdinalGuess bool   `json:"is_ordinal_guess"`
	Index          *int   `json:"index"`
	Instance       *int   `json:"mig_instance"`
	TotalBytes     *int64 `json:"total_bytes"`
	// PeakBytes and GrowthBytes are the job's. IsPartial is set if the peak lacks what the driver would not tell.
	PeakBytes   *int64   `json:"peak_bytes"`
	IsPartial   bool     `json:"is_partial"`
	GrowthBytes int64    `json:"growth_bytes"`
	SecondsLeft *float64 `json:"seconds_left"`
	RanOut      bool     `json:"ran_out"`
	// IsFailureGuess is set if no error showed that it ran out. BytesPerSecond is the rate of its findings.
	IsFailureGuess bool    `json:"-"`
	BytesPerSecond float64 `json:"-"`
	// The next four are as at AtSeconds: when the device ran out, or else at the job's peak on it.
	AtSeconds float64      `json:"at_seconds"`
	UsedBytes *int64       `json:"used_bytes"`
	Ledger    []Part       `json:"ledger"`
	Processes []GPUProcess `json:"processes"`
	Others    []GPUTenant  `json:"others"`
	Totals    []Point      `json:"timeline"`
	// Peak is of the process with the most tensors there, or of the one that ran out. Its parts add slack and the
	// context. IsAtFailure is set if it describes a request that failed, even one that the job got over.
	Peak        *Peak `json:"peak"`
	IsAtFailure bool  `json:"is_peak_at_failure"`
}

// GPUProcess is one of the job's processes on a device. One that was not there at AtSeconds is given at its own peak.
type GPUProcess struct {
	PID          int    `json:"pid"`
	Command      string `json:"command"`
	Ordinal      *int   `json:"cuda_ordinal"`
	Bytes        *int64 `json:"bytes"`
	LiveBytes    *int64 `json:"live_bytes"`
	SlackBytes   *int64 `json:"slack_bytes"`
	ContextBytes *int64 `json:"context_bytes"`
	IsStray      bool   `json:"is_stray"`
}

// GPUTenant is a process on a device that is not known to be the job's.
type GPUTenant struct {
	PID            int    `json:"pid"`
	Program        string `json:"program"`
	User           string `json:"user"`
	Bytes          *int64 `json:"bytes"`
	IsUnattributed bool   `json:"is_unattributed"`
}

// The accounts of a device.
const (
	LiveTensors = "live tensors"
	TorchSlack  = "allocator slack"
	ContextPart = "context and other libraries"
	UnsplitPart = "not split, for lack of torch's figures"
)

// The parts of a device's peak that are no tensors.
const (
	SlackAtPeak   = "slack"
	ContextAtPeak = "context"
)

// LeadingGPU is the device whose peak matters most: one that ran out, or else the fullest. It is nil if none has a Peak.
func (r *Report) LeadingGPU() (leading *GPU) {
	for i := range r.GPUs {
		if gpu := &r.GPUs[i]; gpu.Peak != nil && (leading == nil || gpu.IsAtFailure && !leading.IsAtFailure) {
			leading = gpu
		}
	}
	return leading
}

// RanOutOfGPU is true if CUDA ran out of memory on any device.
func (r *Report) RanOutOfGPU() bool {
	return slices.ContainsFunc(r.GPUs, func(gpu GPU) bool { return gpu.RanOut })
}

// Describe names a process that is not the job's: "process 4242 (python, alice)".
func (t GPUTenant) Describe() string {
	name := fmt.Sprint("process ", t.PID)
	details := slices.DeleteFunc([]string{t.Program, t.User}, func(detail string) bool { return detail == "" })
	if t.IsUnattributed {
		details = append(details, "unattributed")
	}
	if len(details) > 0 {
		name += " (" + strings.Join(details, ", ") + ")"
	}
	return name
}

// Capacity names a device as a limit: "the 80 GiB of cuda:0 (nvidia-smi 0)". Its size may be unknown.
func Capacity(name string, totalBytes int64) string {
	if totalBytes <= 0 {
		return "the memory of " + name
	}
	return "the " + units.Bytes(totalBytes) + " of " + name
}

// Known is nil for a negative figure, which stands for one that is not known.
func Known[Out int | int64, In int | int64 | float64](value In) *Out {
	if value < 0 {
		return nil
	}
	return new(Out(value))
}

// LargerFirst orders sizes, with the unknown ones last.
func LargerFirst(a, b *int64) int {
	unknown := new(int64(record.Unknown))
	return cmp.Compare(*cmp.Or(b, unknown), *cmp.Or(a, unknown))
}

// PinnedPart names page-locked memory on the host.
const PinnedPart = "pinned memory, for copies to the GPU"
