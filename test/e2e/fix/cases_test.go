//go:build thorough

package fix_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"whymem/internal/analysis/trial"
	"whymem/internal/units"
	"whymem/test/harness"
)

const (
	leastCut = 0.8
	// mostTime is checked only as a benchmark, since it needs a quiet machine.
	mostTime = 1.3
)

// fixCase runs a job of testdata/cases, which takes longer than the harness waits.
func fixCase(t *testing.T, name string) trial.Result {
	t.Helper()
	python := harness.CasesPython(t)
	script := filepath.Join(harness.Root(), "testdata", "cases", name+".py")
	command := harness.Command(t.TempDir(), "fix", "--json", "--runs=2", "--", python, script)
	var progress strings.Builder
	command.Stderr = &progress
	printed, err := command.Output()
	if err != nil {
		t.Fatalf("%v\n%s", err, progress.String())
	}
	return decode(t, harness.Result{Stdout: string(printed), Stderr: progress.String()})
}

func TestCasesWithARemedy(t *testing.T) {
	for _, name := range []string{"lightning_serve", "xarray_loader"} {
		t.Run(name, func(t *testing.T) {
			result := fixCase(t, name)
			if len(result.Best) == 0 {
				t.Fatalf("no remedy: %+v", result.Trials)
			}
			untreated, best := result.Trials[0], row(t, result, strings.Join(result.Best, ","))
			cut := 1 - float64(best.GrowthBytes)/float64(untreated.GrowthBytes)
			t.Logf("%s cuts the growth of %s by %.0f%%, at %.2fx the time", best.Name, units.Bytes(untreated.GrowthBytes), 100*cut, *best.TimeRatio)
			if cut < leastCut || best.Outcome != trial.Works {
				t.Errorf("the remedy is not enough: %+v", result.Trials)
			}
			if os.Getenv("WHYMEM_BENCHMARK") != "" && *best.TimeRatio > mostTime {
				t.Errorf("the remedy takes more than %.1fx the time", mostTime)
			}
		})
	}
}

func TestCaseThatNeedsAChangeOfCode(t *testing.T) {
	result := fixCase(t, "sensor_forecast")
	if len(result.Best) > 0 || len(result.Remaining) == 0 || len(result.Remaining[0].Sites) == 0 {
		t.Fatalf("%+v", result)
	}
	found := result.Remaining[0]
	harness.WantText(t, found.Sites[0].File+" "+strings.Join(found.Holders, " "), "sensor_forecast.py", "total")
}
