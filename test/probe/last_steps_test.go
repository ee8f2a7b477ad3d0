package probe_test

import (
	"testing"

	"whymem/test/harness"
)

func TestStepsJustBeforeTheEndAreCounted(t *testing.T) {
	t.Parallel()
	report := harness.Report(t, record(t, "--", harness.Python(t), "-c", `import os, time, whymem
for _ in range(50):
    whymem.step()
    time.sleep(0.05)
for _ in range(50):
    whymem.step()
os._exit(0)`)())
	if report.Steps == nil || report.Steps.Count != 100 {
		t.Errorf("steps %+v, want 100", report.Steps)
	}
}
