package load

import (
	"runtime/debug"
	"sync"
)

// Reading and diagnosing make much garbage, and by default the heap would be twice what they keep.
const frugalGCPercent = 30

var frugal struct {
	sync.Mutex
	callers, usualPercent int
}

// CollectOften trades some time for a smaller heap, until the function that it returns is called.
func CollectOften() (stop func()) {
	frugal.Lock()
	defer frugal.Unlock()
	if frugal.callers++; frugal.callers == 1 {
		frugal.usualPercent = debug.SetGCPercent(frugalGCPercent)
	}
	return func() {
		frugal.Lock()
		defer frugal.Unlock()
		if frugal.callers--; frugal.callers == 0 {
			debug.SetGCPercent(frugal.usualPercent)
		}
	}
}
