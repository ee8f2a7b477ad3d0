package ledger

import (
	"path"
	"regexp"
	"strings"
)

// CUDAPart says which part of CUDA some host memory is for.
type CUDAPart int

// The parts of CUDA.
const (
	NotCUDA CUDAPart = iota
	CUDADriver
	CUDALibrary
)

var (
	// A wheel may add a hash to a library's name: libcudart-d0da41ae.so.11.0.
	cudaDriver  = regexp.MustCompile(`^(libcuda[.-]|libnvidia-)`)
	cudaLibrary = regexp.MustCompile(
		`^lib(cu(dart|dnn|blas|fft|rand|solver|sparse|pti|tensor|file)|nv(rtc|JitLink|infer|shmem)|nccl|` +
			`(torch|c10|onnxruntime_providers)_cuda)`)
)

func isNVIDIADevice(file string) bool { return strings.HasPrefix(file, "/dev/nvidia") }

func cudaPartOf(file string) CUDAPart {
	switch name := path.Base(file); {
	case cudaDriver.MatchString(name) || isNVIDIADevice(file):
		return CUDADriver
	case cudaLibrary.MatchString(name):
		return CUDALibrary
	default:
		return NotCUDA
	}
}

// MayBePinned reports whether page-locked memory can be in this account: the driver maps it shared and nameless.
func (a *Account) MayBePinned() bool {
	return a.Kind == Shared && (a.Name == UnsurveyedShared || strings.HasPrefix(a.Path, "/dev/zero"))
}

// trackPinned finds how much of the nameless shared memory is pinned: what torch counts, or what CUDA mapped.
func (b *builder) trackPinned() {
	counts := map[int]*Track{}
	for _, sample := range b.GPU.Torch {
		if counts[sample.Process] == nil {
			counts[sample.Process] = &Track{}
		}
		counts[sample.Process].Add(sample.Time, float64(sample.Pinned))
	}
	b.Pinned = b.NewSeries()
	nameless, mappedByCUDA := b.NewSeries(), b.NewSeries()
	for _, account := range b.Accounts {
		if account.MayBePinned() {
			if nameless.Add(account.Bytes); account.CUDA != NotCUDA {
				mappedByCUDA.Add(account.Bytes)
			}
		}
	}
	for at, sample := range b.Samples {
		var counted float64
		for _, usage := range sample.Processes {
			if count := counts[usage.ID]; count != nil {
				counted += max(count.At(sample.Time), 0)
			}
		}
		b.Pinned[at] = max(min(counted, nameless[at]), mappedByCUDA[at])
	}
}
