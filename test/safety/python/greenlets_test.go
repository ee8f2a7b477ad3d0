package python_test

import (
	"strings"
	"testing"

	"whymem/test/harness"
)

// eachGevent runs a test on 3.12; if thorough, also on each other version that keeps a greenlet's frames in its own way.
func eachGevent(t *testing.T, test func(t *testing.T, python string)) {
	t.Parallel()
	versions := []string{"3.12"}
	if isThorough {
		versions = append(versions, "3.10", "3.11", "3.14")
	}
	for _, version := range versions {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			test(t, provided(t, "gevent", version))
		})
	}
}

func TestCensusesWhileGreenletsSwitch(t *testing.T) {
	eachGevent(t, func(t *testing.T, python string) {
		sameUnderCensuses(t, python, harness.Testdata("greenlets.py"), "serve")
	})
}

func TestWaitingGreenletsHoldTheirLocals(t *testing.T) {
	eachGevent(t, func(t *testing.T, python string) {
		script := harness.Testdata("greenlets.py")
		report := harness.Report(t, sameWithWhymem(t, python, script, "pile"))
		finding := harness.Finding(t, report, "python-retained")
		wantLines(t, finding, script, "# waits")
		if len(report.Findings) != 1 || finding.IsGuess || !strings.HasPrefix(finding.Holders[0], "waiting -> list[") {
			t.Errorf("findings %+v", report.Findings)
		}
	})
}
