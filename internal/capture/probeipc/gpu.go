package probeipc

import (
	"strings"
	"time"
	"unsafe"

	"whymem/internal/sys/clock"
)

// RequestGPU asks for a look at CUDA, which comes when the process next allocates.
func (t *Table) RequestGPU() {
	t.gpuRequests++
	write(t, unsafe.Offsetof(at.control)+unsafe.Offsetof(at.control.gpuRequest), t.gpuRequests)
}

// WatchStorages has every block recorded that may be a tensor's storage; 0 ends that. It ends by itself a little after
// the time given, in case whymem has ended.
func (t *Table) WatchStorages(length time.Duration) {
	var until uint32
	if length > 0 {
		until = uint32(clock.Monotonic().Seconds()) + uint32(length.Seconds()) + 2
	}
	write(t, unsafe.Offsetof(at.control)+unsafe.Offsetof(at.control.watchesStorages), until)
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
