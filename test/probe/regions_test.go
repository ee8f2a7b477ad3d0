package probe_test

import (
	"strconv"
	"testing"

	"whymem/internal/capture/probeipc"
	"whymem/test/harness"
)

func TestRegionsAddUpToWhatIsMapped(t *testing.T) {
	t.Parallel()
	program := harness.Compile(t, harness.Testdata("many_regions.c"))
	for _, test := range []struct {
		mode      string
		isThinned bool
		tolerance float64
	}{
		{"cut", false, 0},
		{"overflow", true, 0.05}, // over 7,000 samples remain, so this is five standard errors
	} {
		job := start(t, program, test.mode)
		left, _ := strconv.ParseFloat(job.Await("left"), 64)
		job.finish()
		var mapped float64
		for _, block := range job.table().Blocks(nil) {
			if block.Kind == probeipc.Mapped {
				mapped += float64(block.Weight)
			}
		}
		wantNear(t, test.mode, mapped, left, test.tolerance)
		header := job.table().Header
		if saysSo := header.Flags&probeipc.BlocksFull != 0; saysSo != test.isThinned || header.Interval != 256<<10 {
			t.Errorf("%s: flags %b, and the heap is sampled once in %d bytes", test.mode, header.Flags, header.Interval)
		}
	}
}
