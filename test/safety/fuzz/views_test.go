// Package fuzz_test takes damaged recordings through the reader, the diagnosis and every view.
package fuzz_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"whymem/internal/analysis/check"
	"whymem/internal/analysis/compare"
	"whymem/internal/analysis/diagnose"
	"whymem/internal/analysis/ranks"
	"whymem/internal/analysis/report"
	"whymem/internal/analysis/sizing"
	"whymem/internal/app/load"
	"whymem/internal/record"
	"whymem/internal/units"
	"whymem/internal/view/csv"
	"whymem/internal/view/html"
	"whymem/internal/view/markdown"
	"whymem/internal/view/metrics"
	"whymem/internal/view/notebook"
	"whymem/internal/view/pprof"
	"whymem/internal/view/svg"
	"whymem/internal/view/text"
)

const (
	// mostAllocated is twenty times what the largest seed takes, garbage included.
	mostAllocated = 512 * units.MiB
	// cramped is a room in which even the seeds are thinned.
	cramped record.MemoryBudget = 16 * units.KiB
)

// render takes a file through everything that reads one. It may be refused, and nothing may panic.
func render(t *testing.T, file []byte, room record.MemoryBudget, liveness diagnose.Liveness) {
	before := allocated()
	if recording, err := record.ReadWithin(bytes.NewReader(file), room); err == nil {
		r := load.Report(recording, liveness)
		checkVerdict(t, r)
		checkViews(t, recording, r)
		checkQuestions(t, recording, r)
	}
	if took := allocated() - before; took > mostAllocated {
		t.Errorf("%d bytes took %s", len(file), units.Bytes(took))
	}
}

func allocated() int64 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.TotalAlloc)
}

func checkVerdict(t *testing.T, r *report.Report) {
	if verdict := text.Verdict(r, "job.wm", text.Style{}); strings.Count(verdict, "\n") >= 25 {
		t.Errorf("the verdict is too long:\n%s", verdict)
	}
	checkJSON(t, r)
}

// checkJSON fails on a NaN, which has no JSON.
func checkJSON(t *testing.T, value any) {
	t.Helper()
	if _, err := json.Marshal(value); err != nil {
		t.Error(err)
	}
}

// noNumber is how fmt prints a NaN, an infinity, or a mistake in a format.
var noNumber = regexp.MustCompile(`.{0,80}(NaN|[+-]Inf|%!).{0,20}`)

func checkText(t *testing.T, recording *record.Recording, texts ...string) {
	t.Helper()
	for _, shown := range texts {
		if !strings.Contains(shown, "NaN") && !strings.Contains(shown, "Inf") && !strings.Contains(shown, "%!") {
			continue
		}
		// The job's own names may look like that.
		if own, _ := json.Marshal(recording); !noNumber.Match(own) && noNumber.MatchString(shown) {
			t.Errorf("no number in %q", noNumber.FindString(shown))
		}
	}
}

func checkViews(t *testing.T, recording *record.Recording, r *report.Report) {
	runs := []compare.Input{{Recording: "a.wm", Report: r}, {Recording: "b.wm", Report: r}}
	var shown strings.Builder
	if err := errors.Join(html.Write(io.Discard, r), svg.Write(&shown, runs[:1]), svg.Write(&shown, runs), csv.Write(&shown, runs)); err != nil {
		t.Error(err)
	}
	_ = pprof.Write(io.Discard, r) // it refuses a run that has no stacks
	whole, body := text.Notebook(r, "job.wm", true)
	live := text.Live{Report: r, Recording: recording}
	checkText(t, recording, shown.String(), text.Full(r, text.Style{}), markdown.Report(r), metrics.Pulse(recording), metrics.Verdict(r),
		text.Comparison(compare.Runs(runs), text.Style{}), text.Unfinished(r, time.Time{}, "job.wm", 1), text.LastKernel(r, "job.wm"),
		strings.Join(text.Top(live, 120, 50, text.Style{}), "\n"), whole, notebook.HTML(r, body))
	checkJSON(t, compare.Runs(runs))
}

// checkQuestions asks what check, size, the pytest plugin and a job of many ranks do.
func checkQuestions(t *testing.T, recording *record.Recording, r *report.Report) {
	most := int64(units.GiB)
	judgement := check.Judge(r, check.Budget{MaxPeak: &most, MaxGrowth: &most, Baseline: r})
	stretch := diagnose.Between(recording, recording.Duration()/4, recording.Duration())
	checkText(t, recording, text.Judgement(judgement, r, "job.wm", text.Style{}), text.Calls(stretch, 100))
	if run, err := sizing.Observe("job.wm", recording, r, func(_, _ string) int64 { return most }); err == nil {
		answer := sizing.Size(sizing.Nodes([]sizing.Run{run}), sizing.Question{Workers: new(16), Hours: new(12.0)})
		checkJSON(t, answer)
		checkText(t, recording, text.Sizing(answer, text.Style{}))
	}
	task := func(path string) *ranks.Task {
		return &ranks.Task{Source: ranks.Source{Path: path, Header: recording.Header}, Report: r.Brief()}
	}
	checkVerdict(t, ranks.NewJob([]*ranks.Task{task("a.wm"), task("b.wm")}).Report(r))
}
