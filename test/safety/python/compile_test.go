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
	t.Run("growing", func(t *testing.T) {
		report := harness.Report(t, sameWithWhymem(t, python, script, "keep"))
		// The compiler gives a whole graph one line, which differs by its version.
		if sites := harness.Finding(t, report, "python-retained").Sites; len(sites) == 0 || sites[0].File != script {
			t.Errorf("sites %+v", sites)
		}
	})
	t.Run("under censuses", func(t *testing.T) { sameUnderCensuses(t, python, script, "drop") })
}
