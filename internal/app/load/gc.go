package load

import (
	"runtime/debug"
	"sync"
)

// Reading and diagnosing make much garbage, and by default the heap would be twice what they keep.
const lowGCPercent = 30

var lowGC struct {
	sync.Mutex
	callers, previousPercent int
}

// CollectOften trades some time for a smaller heap, until the function that it returns is called.
func CollectOften() (stop func()) {
	lowGC.Lock()
	defer lowGC.Unlock()
	lowGC.callers++
	if lowGC.callers == 1 {
		lowGC.previousPercent = debug.SetGCPercent(lowGCPercent)
	}
	return func() {
		lowGC.Lock()
		defer lowGC.Unlock()
		if lowGC.callers--; lowGC.callers == 0 {
			debug.SetGCPercent(lowGC.previousPercent)
		}
	}
}
