package table

import (
	"strings"
	"unsafe"
)

// RequestGPU asks for a look at CUDA, which comes when the process next allocates.
func (t *Table) RequestGPU() {
	t.gpuRequests++
	write(t, unsafe.Offsetof(at.control)+unsafe.Offsetof(at.control.gpuRequest), t.gpuRequests)
}

// WatchStorages has every block recorded that may be a tensor's storage, until it is called with false.
func (t *Table) WatchStorages(on bool) {
	var word uint32
	if on {
		word = 1
	}
	write(t, unsafe.Offsetof(at.control)+unsafe.Offsetof(at.control.watchesStorages), word)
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
