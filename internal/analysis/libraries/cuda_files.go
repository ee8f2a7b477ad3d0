package libraries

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

// IsNVIDIADevice is true of the driver's files in /dev.
func IsNVIDIADevice(file string) bool { return strings.HasPrefix(file, "/dev/nvidia") }

// CUDAPartOf tells by the path of a library or a device.
func CUDAPartOf(file string) CUDAPart {
	switch name := path.Base(file); {
	case cudaDriver.MatchString(name) || IsNVIDIADevice(file):
		return CUDADriver
	case cudaLibrary.MatchString(name):
		return CUDALibrary
	default:
		return NotCUDA
	}
}
