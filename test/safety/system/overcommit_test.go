//go:build thorough

package system_test

import (
	"testing"

	"whymem/test/system/rig"
)

// Such a kernel answers the first touch of a memfd's page with SIGBUS when all memory is promised, as on clusters that
// prefer a failed malloc to an OOM kill.
func TestJobThatTakesAllMemoryWithoutOvercommit(t *testing.T) {
	t.Parallel()
	guest := rig.Boot(t, 2, compile(t, "exhaust.c"))
	const setUp = "echo 2 >/proc/sys/vm/overcommit_memory && echo 95 >/proc/sys/vm/overcommit_ratio && "
	wantFinished(t, guest.Run(t, setUp+"exhaust"))
	wantFinished(t, guest.Run(t, "whymem run -q -- exhaust"))
}
