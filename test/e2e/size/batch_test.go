package size

import (
	"fmt"
	"strings"
	"testing"

	"whymem/test/harness"
)

func TestTheLargestBatchWithinTheHostsLimit(t *testing.T) {
	t.Parallel()
	run := func(batch int) string {
		return record(t, harness.Python(t), harness.Testdata("batches.py"), fmt.Sprint(batch))
	}
	small, large := run(10), run(30)
	fromOne, fromTwo := *size(t, "--limit", "500M", "--batch", "30", large).LargestBatch, *size(t, "--limit", "500M", "--batch", " 10, 30", small, large).LargestBatch
	if peak := harness.Report(t, run(fromTwo)).PeakBytes; fromOne <= 30 || fromOne > fromTwo || peak > 500*harness.MiB || peak < 400*harness.MiB {
		t.Errorf("got %d from one run and %d from two, which took %d MiB", fromOne, fromTwo, peak/harness.MiB)
	}
	for flags, says := range map[string]string{
		"--batch 30,10 --limit 1G":      "in the order of the recordings",
		"--batch 10":                    "1 size for 2 recordings",
		"--batch 10,0":                  "whole numbers above 0",
		"--gpu-memory 16G":              "--batch with the batch size",
		"--batch 10,30 --gpu-memory 8G": "needs a run in which torch used a GPU",
	} {
		if result := harness.Whymem(t, "", append(strings.Fields("size "+flags), small, large)...); result.Code == 0 || !strings.Contains(result.Stderr, says) {
			t.Errorf("%s gave %+v", flags, result)
		}
	}
}
