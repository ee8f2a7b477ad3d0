// Package growth_test runs jobs whose growth only a part of their run shows.
package growth_test

import (
	"slices"
	"strconv"
	"testing"

	"whymem/internal/record"
	"whymem/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

func TestLeakIsFound(t *testing.T) {
	for _, job := range []string{"pause", "imports"} {
		t.Run(job, func(t *testing.T) {
			t.Parallel()
			recording, result := harness.Record(t, "--", harness.Python(t), "-B", harness.Testdata("hidden.py"), job)
			t.Log(result.Stderr)
			harness.WantText(t, harness.Finding(t, harness.Report(t, recording), "python-retained").Holders[0], "kept")
		})
	}
}

// A sampled name stays in CPython's type cache far longer than others, and must not take a share of the leak.
func TestNamesInTheTypeCacheAreNoLeak(t *testing.T) {
	script := harness.Testdata("lookups.py")
	for _, python := range harness.Pythons(t) {
		t.Run(strconv.Itoa(harness.MinorVersion(t, python)), func(t *testing.T) {
			t.Parallel()
			recording, _ := harness.Record(t, "--", python, "-B", script)
			r := harness.Report(t, recording)
			site := harness.Finding(t, r, "python-retained").Sites[0]
			if len(r.Findings) != 1 || site.Line != harness.LineOf(t, script, "kept.append") || site.Bytes < r.GrowthBytes*85/100 {
				t.Errorf("%d findings, and of %d bytes this site has %+v", len(r.Findings), r.GrowthBytes, site)
			}
		})
	}
}

func TestCopiesOfEachEpochsWorkersHaveTheLineOfTheData(t *testing.T) {
	script := harness.Testdata("epochs.py")
	recording, result := harness.Record(t, "--", harness.Python(t), "-B", script)
	t.Log(result.Stderr)
	finding := harness.Finding(t, harness.Report(t, recording), "fork-cow")
	if finding.Sites[0].Line != harness.LineOf(t, script, "# the data") || finding.Bytes < 200*harness.MiB || finding.Bytes > 400*harness.MiB {
		t.Errorf("got %+v, want about 300 MiB from the data's line", finding)
	}
}

func TestTheHeapsOfOneArenaCountAsOne(t *testing.T) {
	path, _ := harness.Record(t, "--", harness.Python(t), "-B", harness.Testdata("one_arena.py"))
	recording, err := record.Open(path)
	harness.Must(t, err)
	at := slices.IndexFunc(recording.Blames, func(blame record.Blame) bool { return blame.InThreadArenas > 0.5 })
	if at < 0 || recording.Blames[at].ThreadArenas != 1 {
		t.Errorf("got %+v", recording.Blames)
	}
}
