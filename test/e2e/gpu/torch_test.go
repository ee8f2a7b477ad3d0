package gpu_test

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"whymem/internal/analysis/report"
	"whymem/internal/record"
	"whymem/test/harness"
)

// These tests are named TestCase, since they need the libraries that `make test-cases` installs.

// torchJob is a finished run of testdata/jobs.py: the real torch.cuda over a stand-in for its native layer.
type torchJob struct {
	harness.Result
	gpu    record.GPU
	report *report.Report
}

func runTorch(t *testing.T, name string, driver *harness.NVML) torchJob {
	t.Helper()
	python := harness.CasesPython(t)
	native := harness.Compile(t, harness.Testdata("native_cuda.c"), "-shared", "-fPIC", "-Wall", "-Werror", "-Wl,-soname,libcuda.so.1",
		"-DSTATE="+strconv.Quote(driver.Folder), "-isystem", harness.PythonHeaders(t, python))
	folder := t.TempDir()
	installed := filepath.Join(folder, "site-packages")
	for _, err := range []error{
		os.Mkdir(installed, 0o755), os.Rename(native, filepath.Join(installed, "native_cuda.so")),
		os.Symlink(harness.Testdata("stand_in_package.py"), filepath.Join(installed, "stand_in.py")),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	command := driver.Command(folder, "run", "-o", "job.wm", "--", python, "-B", harness.Testdata("jobs.py"), name)
	command.Env = append(command.Env, "PYTHONPATH="+driver.Folder+":"+installed, "OMP_NUM_THREADS=1")
	job := torchJob{Result: harness.Start(t, command).Wait(), report: harness.Report(t, filepath.Join(folder, "job.wm"))}
	recording, err := record.Open(filepath.Join(folder, "job.wm"))
	if err != nil {
		t.Fatal(err)
	}
	job.gpu = recording.GPU
	t.Log(job.Stderr)
	return job
}

func threeGPUs(t *testing.T) *harness.NVML { return harness.FakeNVML(t, harness.GPUs(3)) }

func wantTorchSite(t *testing.T, finding report.Finding, code, via string) {
	t.Helper()
	line := harness.LineOf(t, harness.Testdata("jobs.py"), code)
	if len(finding.Sites) == 0 || finding.Sites[0].Line != line || filepath.Base(finding.Sites[0].File) != "jobs.py" {
		t.Fatalf("the sites are %+v, want line %d", finding.Sites, line)
	}
	if got := finding.Sites[0].Via; via != "" && (got == nil || !strings.Contains(got.File, via)) {
		t.Errorf("the library's frame is %+v, want one in %s", got, via)
	}
}

func TestCaseTheLineThatMadeAStrayContext(t *testing.T) {
	for name, want := range map[string]struct{ code, via, device, advice string }{
		"empty_cache": {"# at teardown", "torch/cuda/memory.py", "gpu:2", "set_device"},
		"load":        {"torch.load(", "torch/", "gpu:0", "map_location"},
		"pin":         {"pin_memory([", "torch/utils/data/_utils/pin_memory.py", "gpu:0", "thread"},
		"barrier":     {"dist.barrier(", "torch/distributed/distributed_c10d.py", "gpu:0", "device_id"},
	} {
		t.Run(name, func(t *testing.T) {
			job := runTorch(t, name, threeGPUs(t))
			finding := harness.Finding(t, job.report, "gpu-stray-context")
			wantTorchSite(t, finding, want.code, want.via)
			if job.Code != 0 || len(job.report.Findings) != 1 || !strings.Contains(finding.Holders[0], want.device) || !strings.Contains(finding.Remedies[0].Text, want.advice) {
				t.Errorf("got status %d and %+v", job.Code, job.report.Findings)
			}
		})
	}
}

func TestCaseAContextThatFailsOnAFullDevice(t *testing.T) {
	driver := threeGPUs(t)
	driver.Stranger(0, os.Getpid(), 16*harness.GiB-100*harness.MiB)
	job := runTorch(t, "full", driver)
	wantTorchSite(t, harness.Finding(t, job.report, "gpu-stray-context"), "# on a full device", "torch/cuda/memory.py")
	if job.Code != 1 || !strings.Contains(job.Stderr, strconv.Itoa(os.Getpid())) {
		t.Errorf("got status %d, and want the verdict to name process %d", job.Code, os.Getpid())
	}
}

func TestCaseAnErrorThatComputesItsArgumentsIsReadSafely(t *testing.T) {
	driver := threeGPUs(t)
	driver.Stranger(0, os.Getpid(), 16*harness.GiB-100*harness.MiB)
	if job := runTorch(t, "wrapped", driver); job.Code != 1 || len(job.gpu.Failures) != 1 {
		t.Errorf("got status %d, signal %d and %+v", job.Code, job.Signal, job.gpu.Failures)
	}
}

func TestCaseWorkOnTwoGPUsIsHealthy(t *testing.T) {
	job := runTorch(t, "two_gpus", threeGPUs(t))
	if job.Code != 0 || job.report.Verdict != report.Healthy || len(job.gpu.Contexts) != 2 || len(job.gpu.Survivors) > 0 {
		t.Errorf("got %s with %+v and %+v", job.report.Verdict, job.gpu.Contexts, job.gpu.Survivors)
	}
	if !slices.ContainsFunc(job.gpu.Torch, func(s record.TorchSample) bool {
		return s.Pinned == 0 && s.Devices[0].Reserved == 2800*harness.MiB && s.Devices[0].Allocated == 2000*harness.MiB
	}) {
		t.Errorf("no reading has the weights alone: %+v", job.gpu.Torch)
	}
}

func TestCaseRetainedTensorsHaveALineAndAHolder(t *testing.T) {
	for name, mib := range map[string]int64{"retain": 2400, "exhaust": 13000} {
		t.Run(name, func(t *testing.T) {
			job := runTorch(t, name, threeGPUs(t))
			finding := harness.Finding(t, job.report, "gpu-retained")
			wantTorchSite(t, finding, "# leaks", "")
			if got := finding.Bytes / harness.MiB; got < mib*7/10 || got > mib*13/10 || len(finding.Sites) != 1 {
				t.Errorf("got %d MiB at %d sites, want about %d at one", got, len(finding.Sites), mib)
			}
			if len(finding.Holders) == 0 || !strings.Contains(finding.Holders[0], "Trainer.history -> list[") {
				t.Errorf("the holders are %q", finding.Holders)
			}
			if failed := len(job.gpu.Failures) == 1; failed != (name == "exhaust") {
				t.Errorf("the failures are %+v", job.gpu.Failures)
			}
		})
	}
}

// The stand-in and the decoys fail a test on any call that could initialise CUDA or create a context.
func TestCaseCUDAIsLeftAloneUntilTheJobUsesIt(t *testing.T) {
	if job := runTorch(t, "untouched", threeGPUs(t)); job.Code != 0 || len(job.gpu.Torch)+len(job.gpu.Contexts) > 0 {
		t.Errorf("got status %d and %+v", job.Code, job.gpu)
	}
}

func TestCaseReadingTorchGoesUnnoticed(t *testing.T) {
	job := runTorch(t, "undisturbed", threeGPUs(t))
	if job.Code != 0 || len(job.gpu.Torch) < 3 || len(job.gpu.Contexts) != 1 {
		t.Errorf("got status %d, %d readings and %+v", job.Code, len(job.gpu.Torch), job.gpu.Contexts)
	}
}
