package wording

import (
	"slices"
	"strings"
	"testing"

	"whymem/internal/analysis/compare"
	"whymem/internal/analysis/report"
)

func TestRunLabels(t *testing.T) {
	// A run is "path: command: remedies".
	for _, c := range []struct{ runs, want []string }{
		{[]string{"out/a.wm: python a.py:"}, []string{"a.wm"}},
		{[]string{"a.wm: python a.py:", "b.wm: python a.py: gc trim"}, []string{"no remedy", "remedy gc,trim"}},
		{[]string{"a.wm: python a.py -n 1:", "b.wm: python b.py -n 1:"}, []string{"a.py", "b.py"}},
		{[]string{"a.wm: python a.py --workers 2 x:", "b.wm: python a.py --workers 8 x:"}, []string{"--workers 2", "--workers 8"}},
		{[]string{"a.wm: python a.py:", "b.wm: python a.py --fixed:"}, []string{"a.py", "a.py --fixed"}},
		{[]string{"a.wm: python a.py:", "b.wm: nice python a.py:"}, []string{"python", "nice python"}},
		{[]string{"/x/old/job.wm: a:", "/x/new/job.wm: a:"}, []string{"old/job.wm", "new/job.wm"}},
		{[]string{"a.wm: a:", "b.wm: a:", "c.wm: a: gc"}, []string{"no remedy, a.wm", "no remedy, b.wm", "remedy gc, c.wm"}},
		{[]string{"a.wm::", "a.wm::"}, []string{"a.wm (1)", "a.wm (2)"}},
	} {
		var inputs []compare.Input
		for _, run := range c.runs {
			parts := strings.Split(run, ":")
			job := report.Job{Command: strings.Fields(parts[1]), Remedies: strings.Fields(parts[2])}
			inputs = append(inputs, compare.Input{Recording: parts[0], Report: &report.Report{Job: job}})
		}
		if got := RunLabels(inputs); !slices.Equal(got, c.want) {
			t.Errorf("%q: got %q, want %q", c.runs, got, c.want)
		}
	}
}
