package cli_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"whymem/test/harness"
)

// The contract, as path:type. It is spelled out here so that renaming a Go field's tag fails a test.
var (
	reportFields = strings.Fields(`schema:integer job.command:list job.duration_seconds:number job.end:string
		job.exit_code:nullable verdict:string peak_bytes:integer growth_bytes:integer unexplained_bytes:integer
		findings:list notes:list footprint:list
		ranks.rank:integer ranks.host:string ranks.verdict:string ranks.growth_bytes:integer`)
	findingFields = strings.Fields(`findings.cause:string findings.bytes:integer findings.summary:string
		findings.evidence:list findings.holders:string findings.remedies.id:nullable findings.remedies.text:string
		findings.sites.file:string findings.sites.line:integer findings.sites.function:string findings.sites.bytes:integer
		footprint.name:string footprint.bytes:integer`)
	// nullable are the fields that can be unknown. None is a list.
	nullable = []string{"findings.owner", "job.exit_code", "findings.remedies.id", "limit", "forecast", "peak.site", "peak.advice.id", "limit.seconds_left", "peak_cgroup_bytes", "steps"}
)

// wantContract checks a report's JSON for the fields that every report has, and for some more.
func wantContract(t *testing.T, recording string, more ...string) {
	t.Helper()
	wantJSON(t, harness.Whymem(t, "", "report", "--json", recording), slices.Concat(reportFields, more))
}

func wantJSON(t *testing.T, result harness.Result, fields []string) {
	t.Helper()
	var document any
	harness.Decode(t, result, &document)
	seen := map[string]bool{}
	walk(t, "", document, seen)
	for _, field := range fields {
		if !seen[field] {
			t.Errorf("no %s in the JSON", field)
		}
	}
}

func walk(t *testing.T, path string, value any, seen map[string]bool) {
	t.Helper()
	seen[path+":nullable"] = true
	switch value := value.(type) {
	case nil:
		if !slices.Contains(nullable, path) {
			t.Errorf("%s is null", path)
		}
	case string:
		seen[path+":string"] = true
	case float64:
		seen[path+":number"], seen[path+":integer"] = true, value == math.Trunc(value)
		if strings.HasSuffix(path, "bytes") && value != math.Trunc(value) {
			t.Errorf("%s is %v, and sizes are integers", path, value)
		}
	case map[string]any:
		for name, field := range value {
			walk(t, strings.TrimPrefix(path+"."+name, "."), field, seen)
		}
	case []any:
		seen[path+":list"] = true
		previous := math.Inf(1)
		for _, item := range value {
			walk(t, path, item, seen)
			object, _ := item.(map[string]any)
			if bytes, sized := object["bytes"].(float64); sized && path != "timeline" {
				if math.Abs(bytes) > previous {
					t.Errorf("%s is not sorted largest first", path)
				}
				previous = math.Abs(bytes)
			}
		}
	}
}
