package libraries_test

import (
	"strings"
	"testing"

	"whymem/test/harness"
)

// The graphs take over the addresses that are still written in the unused parts of every other tensor.
func TestCaseAKeptGraphHasItsTrueHolder(t *testing.T) {
	for _, variable := range []string{"state", "cell", "total", "table", "scale", "nodes"} {
		t.Run(variable, func(t *testing.T) {
			t.Parallel()
			recording, _ := harness.Record(t, "--", harness.CasesPython(t), harness.Testdata("graphs.py"), variable)
			found := harness.Report(t, recording)
			finding := harness.Finding(t, found, "python-retained")
			var held int64
			for _, holding := range finding.Holdings {
				if strings.HasPrefix(holding.Path, variable+" -> ") {
					held += holding.Bytes
				}
			}
			if held < finding.Bytes*2/3 {
				t.Errorf("got %+v, want most of %d bytes in %s", finding.Holdings, finding.Bytes, variable)
			}
			if first := found.Findings[0]; first.Cause != finding.Cause || !strings.Contains(first.Summary, "autograd graph") {
				t.Errorf("the first finding is %s: %s", first.Cause, first.Summary)
			}
			if advice := finding.Remedies[0].Text; strings.Contains(advice, ".grad") != (variable == "scale") {
				t.Errorf("the advice is %q", advice)
			}
		})
	}
}
