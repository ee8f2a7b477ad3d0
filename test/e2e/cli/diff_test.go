package cli_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"whymem/internal/analysis/compare"
	"whymem/test/harness"
)

// The import takes 60 MiB itself, and makes a later call 200 MiB dearer.
func TestDiffBlamesTheCallThatAnImportMadeDearer(t *testing.T) {
	t.Parallel()
	service := []string{"--", harness.Python(t), filepath.Join(harness.Root(), "testdata", "cases", "speech_service.py")}
	plain := start(t, service, "OMP_NUM_THREADS=2", "SLURM_JOB_ID=1")
	vision := start(t, append(service, "--with-vision"), "OMP_NUM_THREADS=8", "SLURM_JOB_ID=2")
	if a, b := plain.Wait(), vision.Wait(); a.Code != 0 || b.Code != 0 {
		t.Fatalf("%+v\n%+v", a, b)
	}

	result := harness.Whymem(t, "", "diff", "--json", plain.recording, vision.recording, plain.recording)
	wantJSON(t, result, []string{"schema:integer", "runs.differences.name:string", "runs.differences.bytes:integer"})
	var comparison compare.Comparison
	harness.Decode(t, result, &comparison)
	if runs := comparison.Runs; len(runs) != 3 || len(runs[0].Differences) > 0 || len(runs[1].Differences) < 2 || len(runs[2].Differences) > 0 {
		t.Fatalf("want differences in the second run alone: %+v", runs)
	}
	run := comparison.Runs[1]
	harness.WantText(t, run.Differences[0].Name, "open_session", "libkernel_runtime.so")
	wantMiB(t, "the call's difference", run.Differences[0].Bytes, 180, 220)
	harness.WantText(t, run.Differences[1].Name, "import vision_ops")
	wantMiB(t, "the import's difference", run.Differences[1].Bytes, 55, 66)
	if want := []compare.Change{{Name: "OMP_NUM_THREADS", First: "2", Value: "8"}}; !slices.Equal(run.Environment, want) {
		t.Errorf("the environment differs in %+v, want %+v", run.Environment, want)
	}

	text := harness.Whymem(t, "", "diff", plain.recording, vision.recording).Stdout
	harness.WantText(t, text, "run 2 against run 1: +", "--with-vision", "OMP_NUM_THREADS was 2, is 8")
	if call := strings.Index(text, "open_session"); call < 0 || call > strings.Index(text, "import vision_ops") {
		t.Errorf("want the call, and then the import:\n%s", text)
	}
	var reversed compare.Comparison
	harness.Decode(t, harness.Whymem(t, "", "diff", "--json", vision.recording, plain.recording), &reversed)
	if got := reversed.Runs[1].Differences[0].Bytes; got != -run.Differences[0].Bytes {
		t.Errorf("the other way round, the call differs by %d", got)
	}
}

func TestDiffNeedsTwoRecordings(t *testing.T) {
	recording, _ := harness.Record(t, "--", "true")
	wantRefusal(t, harness.Whymem(t, "", "diff", recording), 2, "at least two")
	wantRefusal(t, harness.Whymem(t, t.TempDir(), "diff", recording, "gone.wm"), 1, "gone.wm")
}
