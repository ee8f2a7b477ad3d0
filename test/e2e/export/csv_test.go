package export_test

import (
	"encoding/json"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"whymem/internal/record"
	"whymem/test/harness"
)

type table []map[string]string

// readCSV exports, and reads the result with Python's csv module.
func readCSV(t *testing.T, recordings ...string) (rows table) {
	t.Helper()
	text := exported(t, append([]string{"export", "--format", "csv"}, recordings...)...)
	wantNoControls(t, text)
	python := exec.Command(harness.Python(t), "-X", "utf8", "-c", `
import csv, json, sys
header, *rows = csv.reader(sys.stdin, strict=True)
assert len(set(header)) == len(header) and all(name.isidentifier() for name in header), header
assert all(len(row) == len(header) for row in rows)
json.dump([dict(zip(header, row)) for row in rows], sys.stdout)`)
	python.Stdin = strings.NewReader(text)
	if output, err := python.CombinedOutput(); err != nil || json.Unmarshal(output, &rows) != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return rows
}

func integer(cell string) int64 { return must(strconv.ParseInt(cell, 10, 64)) }

func (rows table) peak(column string) (peak int64) {
	for _, row := range rows {
		if row[column] != "" {
			peak = max(peak, integer(row[column]))
		}
	}
	return peak
}

func (rows table) runs() (labels []string) {
	for _, row := range rows {
		labels = append(labels, row["run"])
	}
	return slices.Compact(labels)
}

func wantSum(t *testing.T, row map[string]string, total, parts string) {
	t.Helper()
	left := integer(row[total])
	for part := range strings.FieldsSeq(parts) {
		left -= integer(row[part+"_bytes"])
	}
	if left != 0 {
		t.Fatalf("%s is off by %d in %v", total, left, row)
	}
}

func TestCSVIsTheLedgerOverTime(t *testing.T) {
	t.Parallel()
	rows, report := readCSV(t, recorded("lmdb_loader")), diagnosed(recorded("lmdb_loader"))
	for _, row := range rows {
		wantSum(t, row, "total_bytes", `imported library_data page_tables thread_stacks live heap_slack pymalloc_slack
			fork_copies shared unexplained libraries data_files`)
		elapsed := must(time.Parse(time.RFC3339, row["time"])).Sub(report.Timeline().Started)
		if off := elapsed - must(time.ParseDuration(row["seconds"]+"s")); off.Abs() > 2*time.Millisecond || row["cgroup_bytes"] != "" {
			t.Fatalf("a wrong time, or a figure for what is not known: %v", row)
		}
	}
	got := []int64{int64(len(rows)), rows.peak("peak_bytes") / 1024, rows.peak("processes"), rows.peak("limit_bytes")}
	want := []int64{int64(len(report.Timeline().Times)), report.PeakBytes / 1024, int64(report.Job.MostProcesses), report.Limit.Bytes}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestCSVHasGPUsWhereARunHasThem(t *testing.T) {
	t.Parallel()
	gpus := withGPUs(t, 2)
	rows := readCSV(t, recorded("spot_check"), gpus)
	if peak := *diagnosed(gpus).GPUPeakBytes; rows.peak("gpu_bytes") != peak {
		t.Errorf("the peak is %d, want %d", rows.peak("gpu_bytes"), peak)
	}
	for _, row := range rows {
		if isRead := row["gpu_bytes"] != ""; isRead && row["run"] == rows[0]["run"] {
			t.Fatalf("a run without a GPU has figures for one: %v", row)
		} else if isRead {
			wantSum(t, row, "gpu_bytes", "gpu0 gpu1")
			wantSum(t, row, "gpu1_bytes", "gpu1_context gpu1_live_tensors gpu1_slack gpu1_unsplit")
		}
	}
}

func TestCSVHasNoFormulas(t *testing.T) {
	t.Parallel()
	var recordings []string
	for _, word := range []string{"-2+3", "@SUM", "+cmd", "\t=1", "a;=1+1", awkward} {
		recordings = append(recordings, withHeader(t, "spot_check", "job.wm", func(h *record.Header) { h.Command = []string{"python", word} }))
	}
	labels := readCSV(t, recordings...).runs()
	if diff := cmp.Diff([]string{"'-2+3", "'@SUM", "'+cmd", `$'\t=1'`, "'a;'=1+1'"}, labels[:len(labels)-1]); diff != "" {
		t.Error(diff)
	}
	if got := readCSV(t, withHeader(t, "spot_check", `=1+1,"x".wm`, func(*record.Header) {})).runs(); !slices.Equal(got, []string{`'=1+1,"x".wm`}) {
		t.Errorf("a file's name became %q", got)
	}
}
