package gpu_test

import (
	"path/filepath"
	"strings"
	"testing"

	"whymem/internal/analysis/compare"
	"whymem/internal/analysis/report"
	"whymem/test/harness"
)

// longEnough lets a job pass the two seconds after which its growth is judged.
const longEnough = "\ntime.sleep(2.5)"

func wantVerdict(t *testing.T, verdict string, says ...string) {
	t.Helper()
	for _, text := range says {
		if !strings.Contains(verdict, text) {
			t.Errorf("the verdict does not say %q", text)
		}
	}
	if lines := strings.Count(verdict, "\n"); lines >= 25 {
		t.Errorf("the verdict has %d lines", lines)
	}
	if t.Failed() {
		t.Log("\n" + verdict)
	}
}

func TestVerdictOnRanksThatEachLeaveAContext(t *testing.T) {
	t.Parallel()
	double := harness.FakeNVML(t, harness.GPUs(4))
	recording, result := double.Record([]string{"CUDA_VISIBLE_DEVICES=1,2,3"}, nvmlJob(t, `
import multiprocessing
context = multiprocessing.get_context("fork")
together = context.Barrier(3)
def work(rank):
    hold(cuda(0), 400*MiB)
    hold(cuda(rank), 6000*MiB, busy=True)
    together.wait(); await_readings(3); together.wait()
ranks = [context.Process(target=work, args=(rank,)) for rank in range(3)]
for rank in ranks: rank.start()
for rank in ranks: rank.join()`)...)

	r := harness.Report(t, recording)
	finding := harness.Finding(t, r, "gpu-stray-context")
	wantEqual(t, "bytes", finding.Bytes, 800*harness.MiB)
	wantEqual(t, "holders", finding.Holders, []string{"gpu:1, that is cuda:0 (nvidia-smi 1)"})
	wantEqual(t, "findings and GPUs", []int{len(r.Findings), len(r.GPUs)}, []int{1, 3})
	wantVerdict(t, result.Stderr, "gpu-stray-context, 800 MiB: 2 processes", "works on cuda:", "6.6 GiB of 16 GiB", "set_device")
	full := harness.Whymem(t, "", "report", "--full", recording).Stdout
	wantEqual(t, "strays in\n"+full, strings.Count(full, "as cuda:0: a stray context"), 2)
}

func TestVerdictOnHealthyJobsAndTheirDifference(t *testing.T) {
	t.Parallel()
	double := harness.FakeNVML(t, harness.GPUs(2))
	double.Stranger(0, nobodysPID, harness.GiB)
	without, result := double.Record(nil, nvmlJob(t, "await_readings(2)")...)
	full := harness.Whymem(t, "", "report", "--full", without).Stdout
	if said := result.Stderr + full; strings.Contains(said, "GPU") || strings.Contains(said, "gpu:") || strings.Contains(said, "cuda:") {
		t.Errorf("a job that uses no GPU is told of one:\n%s", said)
	}
	with, result := double.Record(nil, nvmlJob(t, "hold(0, 500*MiB, busy=True); hold(1, 3596*MiB, busy=True); await_readings(2)"+longEnough)...)
	wantVerdict(t, result.Stderr, "whymem: healthy", "\ngpu: 4 GiB on 2 GPUs; the most is 3.5 GiB of 16 GiB on cuda:1 (nvidia-smi 1)\n")

	var comparison compare.Comparison
	harness.Decode(t, harness.Whymem(t, "", "diff", "--json", without, with), &comparison)
	wantEqual(t, "differences", comparison.Runs[1].GPUDifferences, []compare.Difference{{Name: "device memory", Bytes: 4 * harness.GiB}})
	wantVerdict(t, harness.Whymem(t, "", "diff", without, with).Stdout, "GPU peak", "+4 GiB")
}

func TestVerdictOnGrowthThatOnlyTheDriverSees(t *testing.T) {
	t.Parallel()
	double := harness.FakeNVML(t, harness.GPUs(1))
	recording, result := double.Record(nil, nvmlJob(t, `
start = time.monotonic()
while (age := time.monotonic() - start) < 4:
    hold(0, int((500 + 250*age) * MiB), busy=True)
    time.sleep(0.02)`)...)

	r := harness.Report(t, recording)
	finding := harness.Finding(t, r, "gpu-retained")
	if !finding.IsGuess || finding.Bytes < 700*harness.MiB || finding.Bytes != *r.GPUGrowthBytes || r.GrowthBytes > 32*harness.MiB {
		t.Errorf("got %+v, with %d on the host", finding, r.GrowthBytes)
	}
	wantVerdict(t, result.Stderr, "it would fill the 16 GiB of cuda:0 (nvidia-smi 0) in", "gpu-retained (a guess)")
}

func TestVerdictOnAFailureWithTheDeviceFull(t *testing.T) {
	t.Parallel()
	double, folder := harness.FakeNVML(t, harness.GPUs(1)), t.TempDir()
	double.Stranger(0, nobodysPID, 12*harness.GiB)
	recording := filepath.Join(folder, "job.wm")
	job := nvmlJob(t, "hold(0, 4000*MiB, busy=True); await_readings(3); sys.exit(1)")
	result := harness.Start(t, double.Command(folder, append([]string{"run", "-o", recording}, job...)...)).Wait()

	if r := harness.Report(t, recording); r.Verdict != report.Problem || !r.GPUs[0].RanOut {
		t.Errorf("got %s with %+v", r.Verdict, r.GPUs)
	}
	wantVerdict(t, result.Stderr, "over-capacity (a guess)", "other processes hold 12 GiB", "the job held 3.9 GiB", "process 4900000")
}

func TestVerdictWarnsOfPIDsThatItCannotMatch(t *testing.T) {
	t.Parallel()
	double := harness.FakeNVML(t, harness.Driver{GPUs: make([]harness.GPU, 2), PIDs: "host"})
	recording, result := double.Record(nil, nvmlJob(t, "await_readings(2); hold(0, 400*MiB); hold(1, 6000*MiB); await_readings(2)")...)
	if r := harness.Report(t, recording); len(r.Findings) > 0 || r.GPUPeakBytes != nil {
		t.Errorf("claims more than it saw: %+v", r)
	}
	wantVerdict(t, result.Stderr, "warning: processes on", "are unattributed")
}
