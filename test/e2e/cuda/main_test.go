//go:build gpu

// Package cuda_test runs PyPI's torch on the machine's GPUs, or else on simulated ones. `make test-gpu` runs it.
package cuda_test

import (
	"cmp"
	"fmt"
	"math"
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
	if realGPUs() == 0 {
		fmt.Println("No torch here sees a GPU (WHYMEM_GPU_PYTHON names one that does), so these run on simulated ones.")
	}
	harness.Main(m)
}

var realPython = cmp.Or(os.Getenv("WHYMEM_GPU_PYTHON"), "python3")

var realGPUs = sync.OnceValue(func() int {
	said, _ := exec.Command(realPython, "-c", "import torch; print(torch.cuda.device_count())").Output()
	count, _ := strconv.Atoi(strings.TrimSpace(string(said)))
	return count
})

// needs gives each test devices of its own where they are simulated. Real ones serve one test at a time.
func needs(t *testing.T, gpus int) {
	t.Helper()
	if realGPUs() == 0 {
		t.Parallel()
	} else if realGPUs() < gpus {
		t.Skipf("this needs %d GPUs, and the machine has %d", gpus, realGPUs())
	}
}

type job struct {
	harness.Result
	*report.Report
	script, recording string
	gpu               record.GPU
}

// run takes a line such as "NAME=value jobs.py slack".
func run(t *testing.T, line string, wantedStatus int, flags ...string) job {
	t.Helper()
	words := strings.Fields(line)
	at := slices.IndexFunc(words, func(word string) bool { return strings.HasSuffix(word, ".py") })
	j := job{script: harness.Testdata(words[at]), recording: filepath.Join(t.TempDir(), "job.wm")}
	python := map[bool]string{true: realPython, false: "python"}[realGPUs() > 0]
	command := harness.Command(t.TempDir(), slices.Concat([]string{"run", "-o", j.recording}, flags, []string{"--", python, j.script}, words[at+1:])...)
	command.Env = append(append(command.Env, "OMP_NUM_THREADS=1", "HF_HUB_OFFLINE=1"), words[:at]...)
	if realGPUs() == 0 {
		simulator := filepath.Join(harness.Root(), "scripts/cudasim")
		command.Path, command.Args = simulator, append([]string{simulator, command.Path}, command.Args[1:]...)
	}
	j.Result = harness.Start(t, command).Wait()
	t.Log(j.Stderr[max(len(j.Stderr)-4000, 0):])
	recording, err := record.Open(j.recording)
	if err != nil || j.Code != wantedStatus {
		t.Fatalf("status %d, signal %d: %v", j.Code, j.Signal, err)
	}
	j.gpu, j.Report = recording.GPU, harness.Report(t, j.recording)
	return j
}

func (j job) wantLine(t *testing.T, sites []report.Site, code string) {
	t.Helper()
	if len(sites) == 0 || sites[0].File != j.script || sites[0].Line != harness.LineOf(t, j.script, code) {
		t.Errorf("the sites are %+v, want the line with %q first", sites, code)
	}
}

// wantFinding is for the only finding on its side, the host or the GPUs. An empty code leaves its line unchecked.
func (j job) wantFinding(t *testing.T, cause, code, holder, advice string) report.Finding {
	t.Helper()
	finding := harness.Finding(t, j.Report, cause)
	if code != "" {
		j.wantLine(t, finding.Sites, code)
	}
	isBeside := func(other report.Finding) bool { return other.Cause != cause && other.IsOnGPU() == finding.IsOnGPU() }
	if slices.ContainsFunc(j.Findings, isBeside) || len(finding.Holders) == 0 || !strings.Contains(finding.Holders[0], holder) || !strings.Contains(finding.Remedies[0].Text, advice) {
		t.Errorf("got %d findings, held by %q, with %+v; want one, %q and %q", len(j.Findings), finding.Holders, finding.Remedies, holder, advice)
	}
	return finding
}

func (j job) wantHealthy(t *testing.T) {
	t.Helper()
	if j.Verdict != report.Healthy {
		t.Errorf("%s: %s", j.Verdict, j.Headline)
	}
}

func (j job) peak(t *testing.T) report.Peak {
	t.Helper()
	if j.LeadingGPU() == nil {
		t.Fatalf("no device has a peak: %+v", j.GPUs)
	}
	return *j.LeadingGPU().Peak
}

func partNamed(parts []report.Part, name string) (bytes int64) {
	for _, part := range parts {
		if strings.Contains(part.Name, name) {
			bytes += part.Bytes
		}
	}
	return bytes
}

func wantNear(t *testing.T, what string, got, want int64, share float64) {
	t.Helper()
	t.Logf("%s: %d MiB, and truly %d", what, got/harness.MiB, want/harness.MiB)
	if math.Abs(float64(got-want)) > share*float64(want) {
		t.Errorf("%s is off by more than %.0f%%", what, 100*share)
	}
}
