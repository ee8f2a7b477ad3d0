//go:build gpu

// Package hardware_test runs real CUDA jobs on a real GPU. `make test-gpu` runs it.
package hardware_test

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"whymem/internal/analysis/report"
	"whymem/internal/record"
	"whymem/test/harness"
)

func TestMain(m *testing.M) {
	if _, err := countGPUs(); err != nil {
		fmt.Println("SKIPPED, and nothing was tested on a GPU:", err)
		return
	}
	harness.Main(m)
}

var python = cmp.Or(os.Getenv("WHYMEM_GPU_PYTHON"), "python3")

var countGPUs = sync.OnceValues(func() (int, error) {
	if err := exec.Command("nvidia-smi", "-L").Run(); err != nil {
		return 0, fmt.Errorf("this machine has no NVIDIA GPU (nvidia-smi -L: %w)", err)
	}
	said, err := exec.Command(python, "-c", "import torch; print(torch.cuda.device_count())").Output()
	count, _ := strconv.Atoi(strings.TrimSpace(string(said)))
	if err != nil || count == 0 {
		return 0, fmt.Errorf("%s has no torch that sees a GPU; set WHYMEM_GPU_PYTHON to one that has", python)
	}
	return count, nil
})

type job struct {
	harness.Result
	gpu    record.GPU
	report *report.Report
}

func run(t *testing.T, gpus int, name string, flags ...string) job {
	t.Helper()
	if count, _ := countGPUs(); count < gpus {
		t.Skipf("this needs %d GPUs, and the machine has %d", gpus, count)
	}
	path := filepath.Join(t.TempDir(), "job.wm")
	result := harness.Whymem(t, "", slices.Concat([]string{"run", "-o", path}, flags, []string{"--", python, harness.Testdata("cuda_jobs.py"), name})...)
	t.Log(result.Stderr)
	recording, err := record.Open(path)
	if err != nil || (result.Code != 0) != (name == "exhaust") {
		t.Fatalf("status %d: %v", result.Code, err)
	}
	return job{result, recording.GPU, harness.Report(t, path)}
}

func (j job) want(t *testing.T, cause, code, holder string) report.Finding {
	t.Helper()
	finding := harness.Finding(t, j.report, cause)
	if code != "" && (len(finding.Sites) == 0 || finding.Sites[0].Line != harness.LineOf(t, harness.Testdata("cuda_jobs.py"), code)) {
		t.Errorf("the sites are %+v, want the line with %q", finding.Sites, code)
	}
	if len(finding.Holders) == 0 || !strings.Contains(finding.Holders[0], holder) {
		t.Errorf("the holders are %q, want %q", finding.Holders, holder)
	}
	return finding
}

func (j job) wantHealthy(t *testing.T) {
	t.Helper()
	if j.report.Verdict != report.Healthy {
		t.Errorf("%s: %s", j.report.Verdict, j.report.Headline)
	}
}

func TestAHealthyJobIsMeasuredAsTorchAndTheDriverCount(t *testing.T) {
	j := run(t, 1, "healthy")
	j.wantHealthy(t)
	var reserved, used int64
	if _, err := fmt.Sscanf(j.Stdout, "reserved %d", &reserved); err != nil || len(j.gpu.Torch) == 0 {
		t.Fatalf("%d readings of torch: %v", len(j.gpu.Torch), err)
	}
	for _, sample := range j.gpu.Samples {
		for _, device := range sample.Devices {
			used = max(used, device.Used)
		}
	}
	if got := j.gpu.Torch[len(j.gpu.Torch)-1].Devices[0].Reserved; got != reserved || used <= reserved {
		t.Errorf("torch reserved %d; whymem read %d of it, and %d on the device", reserved, got, used)
	}
}

func TestKeptGraphs(t *testing.T) {
	run(t, 1, "retained").want(t, "gpu-retained", "# evaluates", "history")
}

func TestEverLargerBatches(t *testing.T) {
	without := run(t, 1, "slack").want(t, "gpu-slack", "", "gpu:")
	for _, finding := range run(t, 1, "slack", "--remedy", "expandable-segments").report.Findings {
		if finding.Bytes > without.Bytes/4 {
			t.Errorf("with the remedy there is still %+v", finding)
		}
	}
}

func TestPinnedMemoryIsInTheFootprint(t *testing.T) {
	j := run(t, 1, "pinned")
	if !slices.ContainsFunc(j.report.Footprint, func(part report.Part) bool {
		return strings.Contains(part.Name, "pin") && part.Bytes >= 500*harness.MiB
	}) {
		t.Errorf("the footprint is %+v", j.report.Footprint)
	}
}

func TestAnIdleHelpersContext(t *testing.T) {
	run(t, 1, "helper").want(t, "gpu-stray-context", "# in a helper", "gpu:")
}

func TestAContextOnAnotherGPU(t *testing.T) {
	run(t, 2, "stray").want(t, "gpu-stray-context", "# on the other GPU", "gpu:")
	run(t, 2, "stray", "--no-probe").want(t, "gpu-stray-context", "", "gpu:")
}

func TestWorkOnTwoGPUs(t *testing.T) { run(t, 2, "both").wantHealthy(t) }

func TestRunningOutOfDeviceMemory(t *testing.T) {
	j := run(t, 1, "exhaust")
	if j.want(t, "gpu-retained", "# fills it", "history"); len(j.gpu.Failures) != 1 {
		t.Errorf("the failures are %+v", j.gpu.Failures)
	}
}

func TestWhymemInitialisesNothing(t *testing.T) {
	j := run(t, 1, "untouched")
	if len(j.gpu.Devices) == 0 || slices.ContainsFunc(j.gpu.Contexts, func(c record.Context) bool { return c.Process == 1 }) {
		t.Errorf("the devices are %+v and the contexts %+v", j.gpu.Devices, j.gpu.Contexts)
	}
}
