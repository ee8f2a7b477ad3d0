package cli_test

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"whymem/internal/analysis/ledger"
	"whymem/internal/record"
	"whymem/test/harness"
)

func TestTheSmallObjectsOfAForksImportAreTheImports(t *testing.T) {
	t.Parallel()
	libraries := filepath.Join(t.TempDir(), "site-packages")
	harness.Must(t, os.MkdirAll(filepath.Join(libraries, "tables"), 0o755))
	harness.Write(t, filepath.Join(libraries, "tables"), "__init__.py", "rows = None\nfor n in range(600_000):\n    rows = (rows, n)\n")
	j := start(t, script(t, "importing_fork.py"), "PYTHONPATH="+libraries)
	taken, err := strconv.ParseFloat(j.Await("ready"), 64)
	harness.Must(t, err)
	var imported, live float64
	defer func() { t.Logf("%.1f MiB taken, %.1f imported, %.1f live", taken/mib, imported/mib, live/mib) }()
	j.awaitRecording("the import, within a tenth", func(recording *record.Recording) bool {
		l, last := ledger.Build(recording), len(recording.Samples)-1
		inFork := func(kind ledger.Kind) float64 {
			return l.Sum(slices.DeleteFunc(l.Select(kind), func(a *ledger.Account) bool { return !a.Group.Forked }))[last]
		}
		imported, live = inFork(ledger.Imported), inFork(ledger.Live)
		return math.Abs(imported/taken-1) < 0.1 && live < taken/5
	})
	j.finish()
}
