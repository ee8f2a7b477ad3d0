package probe_test

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"whymem/internal/analysis/report"
	"whymem/test/harness"
)

// record starts `whymem run`, and returns a function that waits for its recording. The jobs mostly sleep, so several can run.
func record(t *testing.T, arguments ...string) func() string {
	t.Helper()
	folder := t.TempDir()
	recording := filepath.Join(folder, "job.wm")
	command := harness.Command(folder, append([]string{"run", "--quiet", "-o", recording}, arguments...)...)
	command.Env = append(command.Env, "PYTHONDONTWRITEBYTECODE=1", "PYTHONPATH="+filepath.Join(harness.Root(), "python"))
	process := harness.Start(t, command)
	return func() string {
		t.Helper()
		if result := process.Wait(); result.Code != 0 || result.Stderr != "" {
			t.Fatalf("%q failed: %+v", arguments, result)
		}
		return recording
	}
}

func TestCensusInAWholeRun(t *testing.T) {
	eachPython(t, withCensus, func(t *testing.T, python string) {
		script := harness.Testdata("sessions.py")
		growing := record(t, "--", python, script, "grow")
		hurried := record(t, "--max-pause", "100us", "--", python, script, "grow")
		flat := record(t, "--", python, script, "flat")

		recording := growing()
		holders := harness.Finding(t, harness.Report(t, recording), "python-retained").Holders
		if len(holders) == 0 || !strings.HasPrefix(holders[0], "store (local of main) -> Store.by_user -> dict[") {
			t.Errorf("holders %q", holders)
		}
		if text := harness.Unpacked(t, recording); !bytes.Contains(text, []byte("by_user")) || bytes.Contains(text, []byte("hunter2")) {
			t.Error("the recording must hold the attribute's name, and no key or value")
		}

		r := harness.Report(t, hurried())
		finding := harness.Finding(t, r, "python-retained")
		saysSo := slices.ContainsFunc(finding.Evidence, func(line string) bool {
			return strings.Contains(line, "a guess") && strings.Contains(line, "--max-pause")
		})
		if !finding.IsGuess || !saysSo || r.Census.Count == 0 {
			t.Errorf("after %+v: guess %v, evidence %q", r.Census, finding.IsGuess, finding.Evidence)
		}

		if r = harness.Report(t, flat()); r.Census.Count != 0 || r.Verdict != report.Healthy {
			t.Errorf("a job that does not grow: %s, %+v", r.Verdict, r.Census)
		}
	})
}

func TestMarksDoNothingWithoutWhymem(t *testing.T) {
	eachPython(t, withStacks, func(t *testing.T, python string) {
		command := exec.Command(python, "-B", "-c", `import whymem
try:
    with whymem.phase("outer"), whymem.phase("inner"):
        print(whymem.step())
        raise KeyError
except KeyError:
    print("raised")`)
		command.Env = append(os.Environ(), "PYTHONPATH="+filepath.Join(harness.Root(), "python"))
		if output, err := command.CombinedOutput(); err != nil || string(output) != "None\nraised\n" {
			t.Errorf("got %q, %v", output, err)
		}
	})
}

func TestMarksGiveGrowthByStepAndPhase(t *testing.T) {
	t.Parallel()
	r := harness.Report(t, record(t, "--", harness.Python(t), harness.Testdata("marks.py"))())
	if r.Steps == nil {
		t.Fatal("the report has no steps")
	}
	wantNear(t, "bytes a step", r.Steps.BytesPerStep, 1.5e6, 0.15)
	phases := map[string]float64{}
	for _, phase := range r.Phases {
		phases[phase.Name] = float64(phase.Bytes)
	}
	wantNear(t, "train", phases["train"], 100e6, 0.2)
	wantNear(t, "évaluation", phases["évaluation"], 50e6, 0.2)
	if phases["load"] > 5e6 {
		t.Errorf("a phase that keeps nothing grew by %.0f", phases["load"])
	}
}

func TestOnlyCyclicGarbageTriggersACensus(t *testing.T) {
	t.Parallel()
	python, script := harness.Python(t), harness.Testdata("sawtooth.py")
	temporaries, garbage := record(t, "--", python, script, "temporaries"), record(t, "--", python, script, "garbage")
	if census := harness.Report(t, temporaries()).Census; census.Count != 0 {
		t.Errorf("temporaries brought a census: %+v", census)
	}
	if census := harness.Report(t, garbage()).Census; census.Count == 0 {
		t.Error("garbage brought no census")
	}
}
