package python_test

import (
	"testing"

	"whymem/test/harness"
)

func TestCaseDataLoaders(t *testing.T) {
	t.Parallel()
	python, script := harness.CasesPython(t), harness.Testdata("loaders.py")
	for _, method := range []string{"fork", "spawn", "forkserver"} {
		// One at a time, since each has six processes with torch.
		t.Run(method, func(t *testing.T) {
			report := harness.Report(t, sameWithWhymem(t, python, script, method))
			wantLines(t, harness.Finding(t, report, "python-retained"), script, "# in a worker")
		})
	}
}
