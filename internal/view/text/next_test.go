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

func TestFixIsToldHowToEndAJobThatDoesNot(t *testing.T) {
	script := []string{"python", "job.py"}
	for want, job := range map[string]report.Job{
		"fix -- python job.py":                     {Command: script, DurationSeconds: 25},
		"fix --for 30s -- python job.py":           {Command: script, DurationSeconds: 25, WasStopped: true},
		"fix --for 5m -- python job.py":            {Command: script, DurationSeconds: 290, End: report.Running},
		"fix --for 60m -- python job.py":           {Command: script, DurationSeconds: 90000, WasStopped: true},
		"fix --load 'YOUR CLIENT' -- python job":   {Command: script, WasStopped: true, Load: &report.JobLoad{}},
		"fix --load 'YOUR CLIENT' -- bin/gunicorn": {Command: []string{"bin/gunicorn", "app:app"}},
	} {
		finding := report.Finding{Remedies: []report.Remedy{{ID: new("gc")}}}
		if got := nextCommands(&report.Report{Job: job, Findings: []report.Finding{finding}}, "job.wm")[0]; !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
