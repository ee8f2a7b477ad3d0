//go:build gpu

package cuda_test

import (
	"slices"
	"strings"
	"testing"

	"whymem/internal/analysis/report"
	"whymem/internal/record"
	"whymem/test/harness"
)

func TestTheLineThatMadeAStrayContext(t *testing.T) {
	needs(t, 2)
	for name, want := range map[string]struct {
		code, device, advice string
		status               int
	}{
		"synchronize": {"# names no device", "gpu:1", "own GPU", 0},
		"tiny":        {"# one number", "gpu:0", "set_device", 0},
		"load":        {"# restores", "gpu:0", "map_location", 0},
		"thread":      {"# in a thread", "gpu:0", "thread", 0},
		"full":        {"# on a full device", "gpu:0", "own GPU", 1},
	} {
		t.Run(name, func(t *testing.T) {
			needs(t, 2)
			run(t, "jobs.py "+name, want.status).wantFinding(t, "gpu-stray-context", want.code, want.device, want.advice)
		})
	}
}

func TestConvolutionsOnTwoGPUsAreHealthy(t *testing.T) {
	needs(t, 2)
	j := run(t, "jobs.py both", 0)
	j.wantHealthy(t)
	if len(j.GPUs) != 2 || j.GPUs[0].Peak == nil || j.GPUs[1].Peak == nil {
		t.Errorf("the devices are %+v", j.GPUs)
	}
}

func TestALeakThatExhaustsTheDevice(t *testing.T) {
	needs(t, 1)
	j := run(t, "jobs.py exhaust", 1)
	j.wantFinding(t, "gpu-retained", "", "history", "")
	if variables := j.peak(t).Variables; len(variables) == 0 || variables[0].Name != "history" || !j.GPUs[0].RanOut {
		t.Errorf("the variables are %+v", variables)
	}
}

func TestAnErrorThatWasCaughtStillTellsWhatWasInTheWay(t *testing.T) {
	needs(t, 1)
	j := run(t, "jobs.py caught", 0)
	j.wantHealthy(t)
	peak := j.peak(t)
	wantNear(t, "other tensors", partNamed(peak.Parts, "other tensors"), *j.GPUs[0].TotalBytes*6/10, 0.05)
	if stack := peak.Sites[0].Stack; stack[len(stack)-2].Line != harness.LineOf(t, j.script, "# is in the way") || !strings.Contains(j.Stderr, "ran out") {
		t.Errorf("the largest site is %+v", peak.Sites[0])
	}
}

func TestEachWordingOfTheErrorIsRead(t *testing.T) {
	needs(t, 1)
	for line, says := range map[string][]string{
		"jobs.py capped":  {"set_per_process_memory_fraction allows"},
		"jobs.py wrapped": {"other tensors took"},
		"PYTORCH_CUDA_ALLOC_CONF=backend:cudaMallocAsync jobs.py too_large": {"a request for", "did not report its allocations"},
	} {
		t.Run(line[strings.LastIndex(line, " ")+1:], func(t *testing.T) {
			needs(t, 1)
			j := run(t, line, 1)
			j.wantFinding(t, "over-capacity", "", "cuda:0", "")
			full := harness.Whymem(t, "", "report", "--full", j.recording).Stdout
			if len(j.gpu.Failures) != 1 || slices.ContainsFunc(says, func(text string) bool { return !strings.Contains(full, text) }) {
				t.Errorf("got %+v, and want %q in\n%s", j.gpu.Failures, says, full)
			}
		})
	}
}

func TestExpandableSegmentsEndTheSlackOfEverLargerBatches(t *testing.T) {
	needs(t, 1)
	run(t, "jobs.py slack", 0).wantFinding(t, "gpu-slack", "", "gpu:", "expandable_segments")
	run(t, "jobs.py slack", 0, "--remedy", "expandable-segments").wantHealthy(t)
}

func TestPinnedMemoryCountsOnce(t *testing.T) {
	needs(t, 1)
	j := run(t, "jobs.py pinned", 0)
	wantNear(t, "the footprint's part", partNamed(j.Footprint, report.PinnedPart), 512*harness.MiB, 0.05)
	if len(j.Findings) != 1 {
		t.Fatalf("got %+v", j.Findings)
	}
	j.wantLine(t, j.Findings[0].Sites, "# pins")
	wantNear(t, "the finding", j.Findings[0].Bytes, 512*harness.MiB, 0.15)
}

func TestCUDAIsLeftAloneUntilTheJobUsesIt(t *testing.T) {
	needs(t, 1)
	j := run(t, "jobs.py untouched", 0)
	if len(j.gpu.Devices) == 0 || slices.ContainsFunc(j.gpu.Contexts, func(c record.Context) bool { return c.Process == 1 }) {
		t.Errorf("the devices are %+v and the contexts %+v", j.gpu.Devices, j.gpu.Contexts)
	}
}

func TestReadingTorchGoesUnnoticed(t *testing.T) {
	needs(t, 1)
	if j := run(t, "jobs.py undisturbed", 0); len(j.gpu.Torch) < 3 || len(j.gpu.Contexts) != 1 {
		t.Errorf("got %d readings and %+v", len(j.gpu.Torch), j.gpu.Contexts)
	}
}
