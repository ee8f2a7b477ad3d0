package text

import (
	"strings"
	"testing"

	"whymem/internal/analysis/report"
)

func TestTheNextCommandIsFixWhereARemedyFits(t *testing.T) {
	for _, c := range []struct {
		id      *string
		command []string
		want    string
	}{
		{new("gc"), []string{"python", "my job.py"}, "next: whymem fix -- python 'my job.py'  "},
		{new("gc"), []string{"python", "job.py", "--token", "***"}, "next: whymem fix -- COMMAND  "},
		{new("gc"), []string{"python", "-c", strings.Repeat("x", longestCommand)}, "next: whymem fix -- COMMAND  "},
		{nil, []string{"python", "job.py"}, "next: whymem explain gc-cycles    whymem report --html report.html job.wm\n"},
	} {
		finding := report.Finding{Cause: "gc-cycles", Remedies: []report.Remedy{{ID: c.id, Text: "collect"}}}
		verdict := Verdict(&report.Report{Job: report.Job{Command: c.command}, Findings: []report.Finding{finding}}, "job.wm", Style{})
		if !strings.Contains(verdict, c.want) || strings.Contains(verdict, "--remedy gc") != (c.id != nil) {
			t.Errorf("want %q in:\n%s", c.want, verdict)
		}
	}
}
