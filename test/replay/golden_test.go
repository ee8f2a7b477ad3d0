package replay

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"whymem/internal/analysis/diagnose"
	"whymem/internal/app/load"
	"whymem/internal/view/text"
	"whymem/test/harness"
)

var update = flag.Bool("update", false, "rewrite the golden reports")

// TestGoldenReports shows every change to what users read. The other tests say whether a report is right.
func TestGoldenReports(t *testing.T) {
	for _, path := range harness.Recordings("testdata") {
		name := strings.TrimSuffix(filepath.Base(path), ".wm")
		t.Run(name, func(t *testing.T) {
			report := load.Report(open(t, name), diagnose.Liveness{})
			encoded, err := json.MarshalIndent(report, "", "\t")
			harness.Must(t, err)
			wantGolden(t, name+".json", string(encoded)+"\n")
			wantGolden(t, name+".txt", text.Verdict(report, name+".wm", text.Style{})+"\n--full\n\n"+text.Full(report, text.Style{}))
		})
	}
}

func wantGolden(t *testing.T, name, got string) {
	t.Helper()
	path := filepath.Join("testdata", "golden", name)
	if *update {
		harness.Must(t, os.WriteFile(path, []byte(got), 0o644))
	}
	want, err := os.ReadFile(path)
	harness.Must(t, err)
	if diff := cmp.Diff(string(want), got); diff != "" {
		t.Errorf("%s differs (-want +got); if that is meant, run: go test ./test/replay -update\n%s", path, diff)
	}
}
