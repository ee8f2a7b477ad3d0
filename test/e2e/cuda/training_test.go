//go:build gpu

package cuda_test

import (
	"slices"
	"strings"
	"testing"

	"whymem/internal/analysis/report"
	"whymem/internal/analysis/sizing"
	"whymem/test/harness"
)

func TestAHealthyJobsPeakIsAsTorchCounts(t *testing.T) {
	needs(t, 1)
	j := run(t, "train.py", 0)
	j.wantHealthy(t)
	var counts map[string]int64
	harness.Decode(t, j.Result, &counts)
	peak := j.peak(t)
	for _, name := range []string{"parameters", "optimizer state", "activations", "slack"} {
		wantNear(t, name, partNamed(peak.Parts, name), counts[name], 0.05)
	}
	wantNear(t, "the device's own account of slack", partNamed(j.GPUs[0].Ledger, report.TorchSlack), counts["slack"], 0.05)
	j.wantLine(t, peak.Sites, "# the layers")
	if peak.Site == nil || peak.Site.Line != harness.LineOf(t, j.script, "# the backward pass") {
		t.Errorf("the peak came at %v", peak.Site)
	}
	at := slices.IndexFunc(peak.Variables, func(v report.Variable) bool { return v.Name == "optimizer" })
	if at < 0 {
		t.Fatalf("the variables are %+v", peak.Variables)
	}
	wantNear(t, "the variable `optimizer`", peak.Variables[at].Bytes, counts["optimizer state"], 0.05)
}

func TestKeptGraphsFillTheDevice(t *testing.T) {
	needs(t, 1)
	run(t, "train.py --keep validation --steps 150", 0).wantFinding(t, "gpu-retained", "# validates", "history", "no_grad")
}

func TestASumOfLossesIsNotHeldByOtherTensors(t *testing.T) {
	needs(t, 1)
	run(t, "train.py --keep sum --steps 150", 0).wantFinding(t, "gpu-retained", "# adds up", "total", "no_grad")
}

func TestALeakAfterTrainingIsNotTheOptimizers(t *testing.T) {
	needs(t, 1)
	run(t, "jobs.py evaluate", 0).wantFinding(t, "gpu-retained", "# evaluates", "history", "no_grad")
}

func TestAReplayBufferIsNotActivations(t *testing.T) {
	needs(t, 1)
	wantNear(t, "other tensors", partNamed(run(t, "jobs.py replay", 0).peak(t).Parts, "other tensors"), 300*harness.MiB, 0.15)
}

func TestKeptLossesLeakOnTheHost(t *testing.T) {
	needs(t, 1)
	j := run(t, "train.py --keep losses --steps 300 --batch 4", 0)
	if finding := j.wantFinding(t, "python-retained", "", "history", "detach"); finding.IsOnGPU() {
		t.Errorf("got %+v", finding)
	}
}

func TestABatchThatIsTooLarge(t *testing.T) {
	needs(t, 1)
	j := run(t, "train.py --batch 256", 1)
	j.wantFinding(t, "over-capacity", "# the layers", "cuda:0", "halve the batch")
	wantNear(t, "activations", partNamed(j.peak(t).Parts, "activations"), 14*harness.GiB, 0.1)
	if refusal := harness.Whymem(t, "", "size", "--batch", "256", j.recording); refusal.Code == 0 || !strings.Contains(refusal.Stderr, "not what the job needs") {
		t.Errorf("size gave %+v", refusal)
	}
}

// A real GPU loads its kernels in the first pass, which can then take seconds.
func TestASlowFirstPassIsNoLeak(t *testing.T) {
	needs(t, 1)
	run(t, "train.py --batch 256 --layer-seconds 1.5", 1).wantFinding(t, "over-capacity", "# the layers", "cuda:0", "halve the batch")
}

func TestTheLargestBatch(t *testing.T) {
	needs(t, 1)
	small, large := run(t, "train.py --batch 16 --steps 3", 0).recording, run(t, "train.py --batch 32 --steps 3", 0).recording
	largest := func(arguments ...string) int {
		var answer sizing.Answer
		harness.Decode(t, harness.Whymem(t, "", append([]string{"size", "--json", "--gpu-memory"}, arguments...)...), &answer)
		t.Logf("%q: %d", arguments, *answer.LargestBatch)
		return *answer.LargestBatch
	}
	for _, batch := range []int{largest("16G", "--batch", "16", small), largest("16G", "--batch", "16,32", small, large)} {
		if batch < 155 || batch > 180 {
			t.Errorf("got %d, where 180 is the largest that fits", batch)
		}
	}
	if batch := largest("80G", "--batch", "32", large); batch < 5*155 {
		t.Errorf("got %d for five times the memory", batch)
	}
	if j := run(t, "train.py --batch 180 --steps 3", 0); j.RanOutOfGPU() {
		t.Errorf("got %+v", j.Findings)
	}
}

func TestTrainers(t *testing.T) {
	needs(t, 2)
	for name, want := range map[string]struct{ line, code, holder, advice string }{
		"Hugging Face": {"CUDA_VISIBLE_DEVICES=1 trainers.py hugging_face", "# keeps a graph", "scores", "no_grad"},
		"Lightning":    {"trainers.py lightning", "# is kept", "outputs", ""},
	} {
		t.Run(name, func(t *testing.T) {
			needs(t, 2)
			j := run(t, want.line, 0)
			j.wantHealthy(t)
			parts := j.peak(t).Parts
			if len(j.GPUs) != 1 || *j.GPUs[0].Index != 1 || partNamed(parts, "parameters") == 0 {
				t.Errorf("the devices are %+v, with %+v", j.GPUs, parts)
			}
			wantNear(t, "Adam's state", partNamed(parts, "optimizer state"), 2*partNamed(parts, "parameters"), 0.05)
			run(t, want.line+" keep", 0).wantFinding(t, "gpu-retained", want.code, want.holder, want.advice)
		})
	}
}
