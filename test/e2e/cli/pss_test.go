package cli_test

import (
	"math"
	"strings"
	"testing"
	"time"

	"whymem/internal/analysis/ledger"
	"whymem/test/harness"
)

func TestLedgerAgreesWithPSS(t *testing.T) {
	t.Parallel()
	for _, probe := range []string{"--no-probe=false", "--no-probe=true"} {
		t.Run(probe, func(t *testing.T) {
			t.Parallel()
			j := start(t, append([]string{probe}, script(t, "still_tree.py")...))
			pids := strings.Fields(j.Await("ready"))
			// Surveys have a budget, so the ledger takes a moment to catch up with a tree that changed at once.
			l := ledger.Build(j.awaitSampleAfter(3 * time.Second))
			kernel, last := harness.TreePSS(t, pids), len(l.Times)-1
			counted := l.Total[last] - l.Sum(l.Select(ledger.Libraries, ledger.DataFiles, ledger.PageTables))[last]
			t.Logf("PSS %.1f MiB, ledger %.1f MiB (%+.2f%%), summed RSS %.1f MiB", kernel/mib, counted/mib, 100*(counted/kernel-1), l.SummedRSS[last]/mib)
			if len(l.Samples[last].Processes) != len(pids) || kernel < 450*mib || math.Abs(counted/kernel-1) > 0.02 {
				t.Errorf("want all %d processes, and the two within 2%%: %+v", len(pids), j.report().Accounts)
			}
			j.finish()
		})
	}
}
