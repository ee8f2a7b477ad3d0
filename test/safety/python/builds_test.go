//go:build thorough

package python_test

import (
	"testing"

	"whymem/test/harness"
)

func init() { isThorough = true }

// This release alone leaves a frame on the stack while it frees the frame's locals.
func TestCensusesAmidFinalizersOn3110(t *testing.T) {
	t.Parallel()
	python := provided(t, "release", "3.11.0")
	sameUnderCensuses(t, python, harness.Testdata("finalizers.py"))
}

func TestFreeThreadedPython(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"3.13", "3.14"} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			python := provided(t, "free-threaded", version)
			report := harness.Report(t, sameWithWhymem(t, python, harness.Testdata("free_threads.py")))
			if len(report.Findings) == 0 {
				t.Errorf("the growth was missed: %s", report.Headline)
			}
			for _, finding := range report.Findings {
				if finding.Cause != "python-retained" && !finding.IsGuess {
					t.Errorf("without a census, it is sure of %+v", finding)
				}
			}
		})
	}
}
