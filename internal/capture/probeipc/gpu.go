package probeipc

import (
	"slices"
	"strings"
	"unsafe"
)

// RequestGPU asks for a look at CUDA, which comes when the process next allocates.
func (t *Table) RequestGPU() {
	t.gpuRequests++
	write(t, unsafe.Offsetof(at.control)+unsafe.Offsetof(at.control.gpuRequest), t.gpuRequests)
}

// Tensors returns the sampled tensors, unused entries included, and each device's peak. It returns no peaks if one was
// replaced meanwhile.
func (t *Table) Tensors(buffer []Tensor) ([]Tensor, []GPUPeak) {
	peaks := func() []GPUPeak { return read[GPUPeak](t, nil, unsafe.Offsetof(at.gpuPeaks), 0, maxGPUs) }
	before := peaks()
	if t.Refresh() != nil { // its count must be newer than the peaks
		return nil, nil
	}
	buffer = read(t, buffer, unsafe.Offsetof(at.tensors), 0, min(int(t.Header.Tensors)+1, maxTensors))
	if !slices.Equal(before, peaks()) {
		return buffer, nil
	}
	return buffer, before
}

// FailureMessage is CUDA's part of the error that ended the process.
func (t *Table) FailureMessage() string {
	return untilNUL(read[byte](t, nil, unsafe.Offsetof(at.cudaFailure), 0, maxFailure))
}

// GPU returns the last look, or nil.
func (t *Table) GPU() *GPU {
	if looks := read[GPU](t, nil, unsafe.Offsetof(at.gpu), 0, 1); len(looks) > 0 {
		return &looks[0]
	}
	return nil
}

// Variables returns CUDA_VISIBLE_DEVICES and CUDA_DEVICE_ORDER, each nil if unset. They are known from the first context.
func (g *GPU) Variables() (visibleDevices, deviceOrder *string, isKnown bool) {
	value := func(raw []byte) *string {
		if text, isSet := strings.CutPrefix(untilNUL(raw), "="); isSet {
			return &text
		}
		return nil
	}
	return value(g.VisibleDevices[:]), value(g.DeviceOrder[:]), g.DeviceOrder[0] != 0
}
