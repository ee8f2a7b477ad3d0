//go:build thorough

package long_test

import (
	"fmt"
	"testing"

	"whymem/internal/analysis/report"
	"whymem/test/perf/long"
)

func TestABuildOfManyProcesses(t *testing.T) {
	truth := checkBoth(t, largeBuild, func(t *testing.T, r *report.Report) {
		if isHealthy(t, r); r.Job.MostProcesses != largeBuild.AtOnce+1 {
			t.Errorf("%d processes at once", r.Job.MostProcesses)
		}
	})
	if truth.Processes < 100_000 {
		t.Errorf("the build has only %d processes", truth.Processes)
	}
}

func TestEveryKindOfWeek(t *testing.T) { checkTrainings(t, long.Week, 1) }

// Late samples are further apart than an epoch, so noise must not pass for growth by luck.
func TestManyNights(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { checkTrainings(t, night, 2+seed) })
	}
}

// The file is over 1 GiB.
func TestSevenMonths(t *testing.T) {
	checkBoth(t, long.Training{Seconds: 31 * long.Week, Epoch: 6 * epoch, Leak: leak}, leaks)
}
