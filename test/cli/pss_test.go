package cli_test

import (
	"fmt"
	"math"
	"os"
	"strings"
	"testing"
	"time"

	"whymem/internal/ledger"
)

// treePSS is the kernel's own figure, read without any of whymem's code.
func treePSS(t *testing.T, pids []string) (total float64) {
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

func TestLedgerAgreesWithPSS(t *testing.T) {
	t.Parallel()
	for _, probe := range []string{"--no-probe=false", "--no-probe=true"} {
		t.Run(probe, func(t *testing.T) {
			t.Parallel()
			j := start(t, append([]string{probe}, script(t, "still_tree.py")...))
			pids := strings.Fields(j.Await("ready"))
			// Surveys have a budget, so the ledger takes a moment to catch up with a tree that changed at once.
			l := ledger.Build(j.awaitSampleAfter(3 * time.Second))
			kernel, last := treePSS(t, pids), len(l.Times)-1
			counted := l.Total[last] - l.Sum(l.Select(ledger.Libraries, ledger.DataFiles, ledger.PageTables))[last]
			t.Logf("PSS %.1f MiB, ledger %.1f MiB (%+.2f%%), summed RSS %.1f MiB", kernel/mib, counted/mib, 100*(counted/kernel-1), l.SummedRSS[last]/mib)
			if len(l.Samples[last].Processes) != len(pids) || kernel < 450*mib || math.Abs(counted/kernel-1) > 0.02 {
				t.Errorf("want all %d processes, and the two within 2%%: %+v", len(pids), j.report().Accounts)
			}
			j.finish()
		})
	}
}
