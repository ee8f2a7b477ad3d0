package text

import (
	"strings"
	"testing"

	"whymem/internal/analysis/diagnose"
	"whymem/internal/app/load"
	"whymem/internal/record"
)

func liveOf(recording *record.Recording) Live {
	report := load.Report(recording, diagnose.Liveness{Recorder: true})
	return Live{Report: report, Recording: recording, IsOver: recording.IsComplete(), Footer: "q quits"}
}

func replayed(t *testing.T, name string) *record.Recording {
	t.Helper()
	recording, err := record.Open("../../../test/replay/testdata/" + name + ".wm")
	if err != nil {
		t.Fatal(err)
	}
	return recording
}

func TestTopFitsEveryScreenAndKeepsTheJobsTextHarmless(t *testing.T) {
	for _, samples := range []int{0, 1, 2, all} {
		recording := replayed(t, "policy_search")
		recording.Header.Command = []string{"python", "訓練\x1b[2J\n" + strings.Repeat("練", 90)}
		if samples != all {
			recording.Samples, recording.Blames, recording.Censuses = recording.Samples[:samples], nil, nil
		}
		for _, end := range []*record.End{recording.End, nil} {
			recording.End = end
			live := liveOf(recording)
			for _, width := range []int{1, 2, 21, 22, 50, 69, 70, 80, 250} {
				for height := 1; height <= 60; height++ {
					lines := Top(live, width, height, Style{})
					for _, line := range lines {
						if len(lines) > height || screen.StringWidth(line) > width || strings.Contains(line, "\x1b") {
							t.Fatalf("%d samples at %dx%d:\n%s", samples, width, height, strings.Join(lines, "\n"))
						}
					}
				}
			}
		}
	}
}

func TestTopShowsAnEndedJobAtItsPeakAndNotInTeardown(t *testing.T) {
	frame := strings.Join(Top(liveOf(replayed(t, "lmdb_loader")), 80, 24, Style{}), "\n")
	for _, want := range []string{"ended: exit status 0", "mapped data files", " processes", "1. file-cache", "lmdb_loader.py:"} {
		if !strings.Contains(frame, want) {
			t.Errorf("want %q in:\n%s", want, frame)
		}
	}
}

func TestTopSaysWhenItsFiguresAreOld(t *testing.T) {
	recording := replayed(t, "policy_search")
	recording.End = nil
	recording.LastTick = record.Tick{Time: recording.Duration() + 600, RSS: 3 << 30}
	if frame := strings.Join(Top(liveOf(recording), 80, 24, Style{}), "\n"); !strings.Contains(frame, "3 GiB; the other figures are 10 min old") {
		t.Errorf("want the heartbeat's RSS, and the sample's age:\n%s", frame)
	}
}
