package load

import (
	"strings"
	"testing"

	"whymem/internal/analysis/ranks"
	"whymem/internal/analysis/report"
)

func TestAPanicOverOneRankLosesOnlyThatRank(t *testing.T) {
	sources := []ranks.Source{{Path: "0.wm"}, {Path: "1.wm"}, {Path: "2.wm"}, {Path: "3.wm"}, {Path: "4.wm"}, {Path: "5.wm"}}
	tasks, failures := readTasks(sources, func(path string) (*report.Report, error) {
		if path == "1.wm" {
			panic("index out of range")
		}
		return &report.Report{}, nil
	})
	for i := range sources {
		if isLost := i == 1; (tasks[i] == nil) != isLost || (failures[i] != nil) != isLost {
			t.Fatalf("rank %d has task %v and failure %v", i, tasks[i], failures[i])
		}
	}
	if told := failures[1].Error(); !strings.Contains(told, "1.wm: a fault in whymem") {
		t.Errorf("the failure is %q", told)
	}
}
