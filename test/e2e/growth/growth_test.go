// Package growth_test runs leaks that only a part of their run shows.
package growth_test

import (
	"testing"

	"whymem/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

func TestLeakIsFound(t *testing.T) {
	for _, job := range []string{"pause", "imports"} {
		t.Run(job, func(t *testing.T) {
			t.Parallel()
			recording, result := harness.Record(t, "--", harness.Python(t), "-B", harness.Testdata("hidden.py"), job)
			t.Log(result.Stderr)
			harness.WantText(t, harness.Finding(t, harness.Report(t, recording), "python-retained").Holders[0], "kept")
		})
	}
}
