// Package replay checks the diagnosis against committed recordings of the cases in testdata/cases. It needs no
// Python, and takes about a second.
package replay

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"whymem/internal/analysis/compare"
	"whymem/internal/analysis/diagnose"
	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/report"
	"whymem/internal/app/load"
	"whymem/internal/record"
	"whymem/internal/units"
	"whymem/internal/view/text"
	"whymem/internal/view/wording"
)

const casesFolder = "../../testdata/cases"

type truth struct {
	Name     string
	Args     []string
	Also     []string
	DayMiB   *mibRange `json:"day_mib"`
	Peak     *peakTruth
	Findings []struct {
		Cause   string
		Lines   []int
		Holders []string
		MiB     [2]int64
		// Among is how many of the first holders may be the right one, if not three.
		Among                   int
		Innocent, Owner, Advice []string
		WrongAdvice             []string `json:"wrong_advice"`
		PinnedBy                []int    `json:"pinned_by"`
	}
}

func readTruth(t *testing.T) []truth {
	t.Helper()
	encoded, err := os.ReadFile(filepath.Join(casesFolder, "truth.json"))
	if err != nil {
		t.Fatal(err)
	}
	var cases []truth
	if err := json.Unmarshal(encoded, &cases); err != nil {
		t.Fatal(err)
	}
	return cases
}

func open(t *testing.T, name string) *record.Recording {
	t.Helper()
	recording, err := record.Open(filepath.Join("testdata", name+".wm"))
	if err != nil {
		t.Fatal(err)
	}
	return recording
}

func TestVerdicts(t *testing.T) {
	for _, want := range readTruth(t) {
		t.Run(want.Name, func(t *testing.T) {
			r := load.Report(open(t, want.Name), diagnose.Liveness{})
			verdict := text.Verdict(r, "job.wm", text.Style{})
			if lines := strings.Count(verdict, "\n"); lines >= 25 {
				t.Errorf("the verdict has %d lines", lines)
			}
			checkCauses(t, want, r)
			if t.Failed() {
				t.Log("\n" + verdict)
			}
		})
	}
}

func checkCauses(t *testing.T, want truth, r *report.Report) {
	t.Helper()
	if want.Peak != nil {
		checkPeak(t, want.Args[0], want.Peak, r)
	} else if healthy := r.Verdict == report.Healthy; want.DayMiB == nil && healthy != (len(want.Findings) == 0) {
		t.Errorf("the verdict is %s", r.Verdict)
	}
	allowed := slices.Clone(want.Also)
	for _, cause := range want.Findings {
		causes := strings.Split(cause.Cause, "|")
		allowed = append(allowed, causes...)
		at := slices.IndexFunc(r.Findings, func(f report.Finding) bool { return slices.Contains(causes, f.Cause) })
		if at < 0 {
			t.Fatalf("no %s finding", cause.Cause)
		}
		got := r.Findings[at]
		if mib := got.Bytes / units.MiB; mib < cause.MiB[0] || mib > cause.MiB[1] {
			t.Errorf("%s has %d MiB, want %v", cause.Cause, mib, cause.MiB)
		}
		if len(cause.Lines) > 0 && (len(got.Sites) == 0 || !slices.Contains(cause.Lines, got.Sites[0].Line)) {
			t.Errorf("%s is not at lines %v", cause.Cause, cause.Lines)
		}
		wantWords(t, "the holders", got.Holders[:min(cmp.Or(cause.Among, 3), len(got.Holders))], cause.Holders, cause.Innocent)
		wantWords(t, "the advice", wording.Remedies(got.Remedies[:min(2, len(got.Remedies))]), cause.Advice, cause.WrongAdvice)
		var owner string
		if got.Owner != nil {
			owner = strings.ToLower(strings.ReplaceAll(got.Owner.Package, "_", "-"))
		}
		if len(cause.Owner) > 0 && !slices.Contains(cause.Owner, owner) {
			t.Errorf("%s has the owner %q, want one of %q", cause.Cause, owner, cause.Owner)
		}
		if len(cause.PinnedBy) > 0 && (len(got.PinnedBy) == 0 || !slices.Contains(cause.PinnedBy, got.PinnedBy[0].Line)) {
			t.Errorf("%s is not pinned by lines %v", cause.Cause, cause.PinnedBy)
		}
		if got.IsGuess {
			t.Errorf("%s is a guess", cause.Cause)
		}
	}
	for _, finding := range r.Findings {
		if !slices.Contains(allowed, finding.Cause) {
			t.Errorf("an unexpected %s finding", finding.Cause)
		}
	}
}

// wantWords wants one of the right words, if there are any, and none of the wrong ones.
func wantWords(t *testing.T, what string, got, right, wrong []string) {
	t.Helper()
	text := strings.ToLower(strings.Join(got, "|"))
	has := func(word string) bool { return strings.Contains(text, strings.ToLower(word)) }
	if (len(right) > 0 && !slices.ContainsFunc(right, has)) || slices.ContainsFunc(wrong, has) {
		t.Errorf("%s: got %q, want one of %q and none of %q", what, got, right, wrong)
	}
}

func TestAdviceFitsTheShape(t *testing.T) {
	for name, want := range map[string]string{
		"sensor_forecast": ".item()", "climate_archive": ".copy()", "ecg_import": "str(error)",
		"slide_convert": "maxsize", "terrain_profiles": "lru_cache(maxsize", "telemetry_relay": "add_done_callback",
		"scan_inference": ".clone()", "raster_service": "MALLOC_ARENA_MAX", "xarray_loader": "malloc_trim",
		"tone_player": "Py_DECREF", "wind_yield": "delete each file",
	} {
		r := load.Report(open(t, name), diagnose.Liveness{})
		if got := r.Findings[0].Remedies[0].Text; !strings.Contains(got, want) {
			t.Errorf("%s: the advice is %q, want %q in it", name, got, want)
		}
	}
}

func TestDiffPutsTheImportFirst(t *testing.T) {
	var inputs []compare.Input
	for _, name := range []string{"onnx_session_plain", "onnx_session"} {
		inputs = append(inputs, compare.Input{Recording: name, Report: load.Report(open(t, name), diagnose.Liveness{})})
	}
	runs := compare.Runs(inputs).Runs
	largest, whole := runs[1].Differences[0], runs[1].PeakBytes-runs[0].PeakBytes
	if share := float64(largest.Bytes) / float64(whole); largest.Name != "import torch" || share < 0.8 || share > 1.1 {
		t.Errorf("the largest difference is %+v, of %d in all", largest, whole)
	}
}

// In a job of one process the kernel's own counters are an independent total.
func TestAccountsAddUpToTheKernelsFigure(t *testing.T) {
	for _, job := range readTruth(t) {
		l := ledger.Build(open(t, job.Name))
		anonymous := l.Unreclaimable()
		anonymous.AddScaled(l.Sum(l.Select(ledger.Shared)), -1)
		for i, sample := range l.Samples {
			if len(sample.Processes) != 1 || sample.Processes[0].Inherited > 0 {
				continue
			}
			only := sample.Processes[0]
			if off := anonymous[i] - float64(only.Anon+only.Swap+only.Tables); off > 1 || off < -1 {
				t.Fatalf("%s: the accounts are %.0f bytes off at %v s", job.Name, off, sample.Time)
			}
		}
	}
}

func TestDiagnosisIsRepeatable(t *testing.T) {
	for _, job := range readTruth(t) {
		first, _ := json.Marshal(load.Report(open(t, job.Name), diagnose.Liveness{}))
		second, _ := json.Marshal(load.Report(open(t, job.Name), diagnose.Liveness{}))
		if len(first) == 0 || string(first) != string(second) {
			t.Errorf("%s: two diagnoses of one recording differ", job.Name)
		}
	}
}

// format1.wm is never recorded again: every release must open it whole.
func TestFormat1StillOpens(t *testing.T) {
	recording := open(t, "format1")
	if recording.Header.Format != 1 || recording.Damaged != 0 || recording.Truncated || recording.End == nil {
		t.Fatalf("format %d, %d damaged bytes, end %v", recording.Header.Format, recording.Damaged, recording.End)
	}
	for _, want := range readTruth(t) {
		if want.Name == "climate_archive" {
			checkCauses(t, want, load.Report(recording, diagnose.Liveness{}))
		}
	}
}

// The verdict that run prints for a short job is the very one that report gives later.
func TestTheRecordersOwnReadingGivesTheSameReport(t *testing.T) {
	for _, job := range readTruth(t) {
		lean, err := record.OpenWithin(filepath.Join("testdata", job.Name+".wm"), record.Lean)
		if err != nil {
			t.Fatal(err)
		}
		got, _ := json.Marshal(load.Report(lean, diagnose.Liveness{}))
		want, _ := json.Marshal(load.Report(open(t, job.Name), diagnose.Liveness{}))
		if string(got) != string(want) {
			t.Errorf("%s: the reports differ", job.Name)
		}
	}
}
