package cli_test

import (
	"math"
	"strings"
	"testing"
	"time"

	"whymem/internal/analysis/ledger"
	"whymem/internal/record"
	"whymem/test/harness"
)

func TestLedgerAgreesWithPSS(t *testing.T) {
	t.Parallel()
	for _, probe := range []string{"--no-probe=false", "--no-probe=true"} {
		t.Run(probe, func(t *testing.T) {
			t.Parallel()
			j := start(t, append([]string{probe}, script(t, "still_tree.py")...))
			pids := strings.Fields(j.Await("ready"))
			j.awaitSampleAfter(time.Second)
			// Surveys have a budget, so the ledger takes a while to catch up with a tree that changed at once.
			var kernel, counted float64
			defer func() {
				t.Logf("PSS %.1f MiB, ledger %.1f MiB (%+.2f%%)", kernel/mib, counted/mib, 100*(counted/kernel-1))
			}()
			j.awaitRecording("all processes, within 2% of their PSS", func(recording *record.Recording) bool {
				l, last := ledger.Build(recording), len(recording.Samples)-1
				kernel, counted = harness.TreePSS(t, pids), l.Total[last]-l.Sum(l.Select(ledger.Libraries, ledger.DataFiles, ledger.PageTables))[last]
				return len(l.Samples[last].Processes) == len(pids) && kernel >= 450*mib && math.Abs(counted/kernel-1) <= 0.02
			})
			j.finish()
		})
	}
}
