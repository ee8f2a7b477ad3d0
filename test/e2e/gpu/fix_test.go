package gpu_test

import (
	"slices"
	"testing"

	"whymem/internal/analysis/trial"
	"whymem/test/harness"
)

func TestFixJudgesAVariantByDeviceMemory(t *testing.T) {
	t.Parallel()
	double, folder := harness.FakeNVML(t, harness.GPUs(1)), t.TempDir()
	harness.Write(t, folder, "job.py", `import sys, time, fake_gpu
for step in range(30):
    fake_gpu.hold(0, (1000 + step * int(sys.argv[1])) << 20, busy=True)
    time.sleep(0.1)
`)
	python := harness.Python(t)
	command := double.Command(folder, "fix", "--json", "--runs=1", "--variant", "level="+python+" job.py 0", "--", python, "job.py", "100")
	var result trial.Result
	harness.Decode(t, harness.Start(t, command).Wait(), &result)
	at := slices.IndexFunc(result.Trials, func(row trial.Row) bool { return row.Name == "level" })
	if result.Answer != trial.UseVariant || result.Trials[at].Outcome != trial.Works || *result.Trials[at].GPUPeakBytes != 1000*harness.MiB {
		t.Errorf("%s: %+v", result.Headline, result.Trials)
	}
}
