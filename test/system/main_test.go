//go:build system

// Package system_test tries whymem against the real enforcers of memory limits: Slurm, and the kernel.
package system_test

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"whymem/internal/analysis/report"
	"whymem/internal/limit"
	"whymem/test/harness"
)

const (
	mib = harness.MiB
	// exitKilled is a shell's, srun's and whymem's status for a command that SIGKILL ended.
	exitKilled = 137
)

func TestMain(m *testing.M) { harness.Main(m) }

// compile links a job dynamically, so that the probe enters it. Later versions of C call functions that a rig's
// glibc may lack.
func compile(t *testing.T, name string) string {
	t.Helper()
	return harness.Compile(t, harness.Testdata(name+".c"), "-O1", "-std=gnu17")
}

// writeData makes data.bin, and returns the line that read_mapped prints for it.
func writeData(t *testing.T, mebibytes int) (path, sum string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "data.bin")
	file, err := os.Create(path)
	if err != nil {
		t.Fatal(err)
	}
	writer, page, total := bufio.NewWriterSize(file, mib), make([]byte, 4096), uint64(0)
	for number := range uint64(mebibytes * mib / len(page)) {
		binary.NativeEndian.PutUint64(page, number*number+1)
		total += number*number + 1
		_, _ = writer.Write(page) // Flush has the error
	}
	if err := errors.Join(writer.Flush(), file.Sync(), file.Close()); err != nil {
		t.Fatal(err)
	}
	return path, fmt.Sprintf("sum %d\n", total)
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

// wantFinished checks that a job ran to its end, with the right result.
func wantFinished(t *testing.T, result harness.Result, r *report.Report, stdout string) {
	t.Helper()
	if result.Code != 0 || result.Stdout != stdout || r.Job.End != report.Exited {
		t.Errorf("the job's end is %s; want it to finish with %q", r.Job.End, stdout)
	}
}

// wantStopped checks that whymem ended the job, and asked it for a checkpoint first.
func wantStopped(t *testing.T, result harness.Result, r *report.Report) {
	t.Helper()
	if result.Code == 0 || !strings.Contains(result.Stdout, "checkpoint") || r.Job.End != report.StoppedAtLimit {
		t.Errorf("the job's end is %s; want it stopped after a checkpoint", r.Job.End)
	}
}

// wantProblemAt checks which limit the report blames.
func wantProblemAt(t *testing.T, r *report.Report, kind limit.Kind) {
	t.Helper()
	if r.Verdict != report.Problem || r.Limit == nil || r.Limit.Kind != kind {
		t.Fatalf("got %s at %+v, want a problem at the %s limit: %s", r.Verdict, r.Limit, kind, r.Headline)
	}
}

// wantPeak keeps a guard from passing by stopping every job at once.
func wantPeak(t *testing.T, r *report.Report, leastMiB, mostMiB int64) {
	t.Helper()
	if r.PeakBytes < leastMiB*mib || r.PeakBytes > mostMiB*mib {
		t.Errorf("the job peaked at %d MiB, want %d to %d", r.PeakBytes/mib, leastMiB, mostMiB)
	}
}
