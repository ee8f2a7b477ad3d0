package fuzz_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"whymem/internal/analysis/diagnose"
	"whymem/internal/app/load"
	"whymem/internal/record"
	"whymem/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// The job waits until its recording has a few frames, the last of them with its growth.
const growsThenWaits = `
import os, sys, time
kept = []
for _ in range(3):
    size = os.path.getsize(sys.argv[1])
    while os.path.getsize(sys.argv[1]) == size:
        kept.append(b"x" * 200_000 + bytes(len(kept)) if len(kept) < 300 else None)
        time.sleep(0.02)
`

func TestARealRecordingCutAtAnyByteGivesAReport(t *testing.T) {
	folder := t.TempDir()
	path := filepath.Join(folder, "job.wm")
	if ran := harness.Whymem(t, folder, "run", "-o", path, "--", harness.Python(t), harness.Write(t, folder, "job.py", growsThenWaits), path); ran.Code != 0 {
		t.Fatalf("%+v", ran)
	}
	file := must(os.ReadFile(path))
	var samples, frames int
	for length := 1; length <= len(file); length++ {
		recording, err := record.Read(bytes.NewReader(file[:length]))
		if err != nil {
			if frames > 0 || length >= 4 && !strings.Contains(err.Error(), "cut off before its first sample") {
				t.Fatalf("%d bytes: %v", length, err)
			}
			continue
		}
		if len(recording.Samples) < samples || recording.Damaged > 0 || recording.IsComplete() != (length == len(file)) {
			t.Fatalf("%d bytes: %d samples after %d, %d damaged bytes, the end %v", length, len(recording.Samples), samples, recording.Damaged, recording.End)
		}
		samples = len(recording.Samples)
		report := load.Report(recording, diagnose.Liveness{})
		checkVerdict(t, report)
		if warns := strings.Contains(strings.Join(report.Warnings, " "), "cut off"); warns != recording.Truncated {
			t.Fatalf("%d bytes: the warnings are %q", length, report.Warnings)
		}
		if !recording.Truncated {
			frames++
			render(t, file[:length], record.Ample, diagnose.Liveness{})
		}
	}
	if frames < 4 || samples == 0 {
		t.Errorf("only %d frames and %d samples", frames, samples)
	}
}
