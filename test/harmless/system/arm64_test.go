//go:build thorough

package system_test

import (
	"testing"

	"whymem/internal/diagnose"
	"whymem/test/harness"
	"whymem/test/system/rig"
)

func TestArm64(t *testing.T) {
	script := harness.Testdata("leak.py")
	guest := rig.BootArm64(t, script)
	t.Log(guest.Run(t, `uname -a; python3 -c 'import mmap; print(mmap.PAGESIZE)'; whymem doctor; whymem run -o leak.wm -- python3 leak.py; whymem report --full leak.wm`))
	var report diagnose.Report
	harness.Decode(t, guest.Run(t, "whymem report --json leak.wm"), &report)
}
