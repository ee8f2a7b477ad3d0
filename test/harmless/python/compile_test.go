//go:build thorough

package python_test

import (
	"testing"

	"whymem/test/harness"
)

// torch.compile runs frames of its own making, counts every frame that it sees, and starts workers and a compiler.
func TestCaseCompile(t *testing.T) {
	t.Parallel()
	python, script := harness.CasesPython(t), harness.Testdata("compiled.py")
	report := harness.Report(t, sameWithWhymem(t, python, script, "keep"))
	wantLines(t, harness.Finding(t, report, "python-retained"), script, "# compiled")
	sameUnderCensuses(t, python, script, "drop")
}
