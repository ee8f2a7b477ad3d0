package load

import (
	"runtime/debug"
	"runtime/metrics"
	"sync"

	"whymem/internal/units"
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

// A heap that keeps this much would take the recorder past its 30 MiB if it could double. A smaller one is not worth
// the CPU time.
const largeHeap = 6 * units.MiB

// HeapIsLarge goes by what the last collection kept.
func HeapIsLarge() bool {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	return live[0].Value.Uint64() >= largeHeap
}
