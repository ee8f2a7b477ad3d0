package harness

import (
	"encoding/json"
	"path/filepath"
	"testing"

	"whymem/internal/analysis/report"
)

// Record runs a job that must succeed, in a new folder, and returns the path of its recording.
// The arguments follow `whymem run -o FILE`.
func Record(t testing.TB, arguments ...string) (string, Result) {
	t.Helper()
	folder := t.TempDir()
	recording := filepath.Join(folder, "job.wm")
	result := Whymem(t, folder, append([]string{"run", "-o", recording}, arguments...)...)
	if result.Code != 0 {
		t.Fatalf("%q failed: %+v", arguments, result)
	}
	return recording, result
}

// Report decodes `whymem report --json`.
func Report(t testing.TB, recording string) *report.Report {
	t.Helper()
	var r report.Report
	Decode(t, Whymem(t, "", "report", "--json", recording), &r)
	return &r
}

// Decode reads the JSON that a successful command printed.
func Decode(t testing.TB, result Result, into any) {
	t.Helper()
	if err := json.Unmarshal([]byte(result.Stdout), into); err != nil || result.Code != 0 {
		t.Fatalf("no JSON (%v): %+v", err, result)
	}
}

// Finding returns the report's largest finding with a cause, which must exist.
func Finding(t testing.TB, r *report.Report, cause string) report.Finding {
	t.Helper()
	for _, finding := range r.Findings {
		if finding.Cause == cause {
			return finding
		}
	}
	t.Fatalf("no %s finding: %s: %s\nfindings: %+v\nnotes: %q", cause, r.Verdict, r.Headline, r.Findings, r.Notes)
	return report.Finding{}
}
