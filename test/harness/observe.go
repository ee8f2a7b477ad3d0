package harness

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

// HasEnded is true of a process that is gone, or that nobody has reaped.
func HasEnded(pid int) bool {
	stat, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	return err != nil || strings.Contains(string(stat), ") Z ")
}

// AwaitEnd waits for a process that is not our child.
func AwaitEnd(t testing.TB, what string, pid int) {
	t.Helper()
	WaitFor(t, "the end of "+what, func() bool { return HasEnded(pid) })
}

// Recordings lists those in a folder, by name.
func Recordings(folder string) []string {
	paths, _ := filepath.Glob(filepath.Join(folder, "*.wm"))
	return paths
}

// TreePSS is the kernel's own figure, read without any of whymem's code.
func TreePSS(t testing.TB, pids []string) (total float64) {
	t.Helper()
	for _, pid := range pids {
		rollup, err := os.ReadFile("/proc/" + pid + "/smaps_rollup")
		if !strings.Contains(string(rollup), "Pss_Anon") {
			t.Skipf("no independent reading before Linux 5.3 (%v)", err)
		}
		for line := range strings.Lines(string(rollup)) {
			var key string
			var kibibytes float64
			if _, err := fmt.Sscan(line, &key, &kibibytes); err == nil && (key == "Pss_Anon:" || key == "Pss_Shmem:" || key == "SwapPss:") {
				total += kibibytes * 1024
			}
		}
	}
	return total
}
