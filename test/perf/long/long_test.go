package long_test

import (
	"bufio"
	"bytes"
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"whymem/internal/analysis/diagnose"
	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/report"
	"whymem/internal/app/load"
	"whymem/internal/record"
	"whymem/internal/units"
	"whymem/test/harness"
	"whymem/test/perf/long"
)

func TestMain(m *testing.M) { harness.Main(m) }

const (
	night = 17 * long.Hour
	epoch = 600
	// 1.4 GiB in a night, and 14 GiB in a week.
	leak = 24 * units.KiB
)

var (
	leakingNight = long.Training{Seconds: night, Epoch: epoch, Leak: leak}
	leakingWeek  = long.Training{Seconds: long.Week, Epoch: epoch, Leak: leak}
	largeBuild   = long.Build{Seconds: 4 * long.Hour, AtOnce: 64}
)

func write(t testing.TB, job long.Job) (string, long.Truth) {
	t.Helper()
	file, err := os.Create(filepath.Join(t.TempDir(), "job.wm"))
	if err != nil {
		t.Fatal(err)
	}
	out := bufio.NewWriter(file)
	truth, err := long.WriteWhole(out, job)
	if err := errors.Join(err, out.Flush(), file.Close()); err != nil {
		t.Fatal(err)
	}
	return file.Name(), truth
}

func open(t testing.TB, path string, room record.MemoryBudget) *record.Recording {
	t.Helper()
	recording, err := record.OpenWithin(path, room)
	if err != nil {
		t.Fatal(err)
	}
	return recording
}

// checkBoth checks the verdict of `whymem report`, and the one that the recorder itself would give.
func checkBoth(t *testing.T, job long.Job, check func(*testing.T, *report.Report)) long.Truth {
	t.Helper()
	path, truth := write(t, job)
	lean := open(t, path, record.Lean)
	if lean.Downsampled.Samples == 0 {
		t.Fatal("the recorder's reading was not thinned")
	}
	reports := map[string]*report.Report{"report": harness.Report(t, path), "recorder": load.Report(lean, diagnose.Liveness{})}
	for name, r := range reports {
		t.Run(name, func(t *testing.T) {
			if r.PeakRSSBytes != truth.PeakRSS || r.Job.DurationSeconds != truth.Seconds || len(r.Warnings) > 0 {
				t.Errorf("a peak of %d in %v s, with the warnings %q; want %+v", r.PeakRSSBytes, r.Job.DurationSeconds, r.Warnings, truth)
			}
			near(t, "the peak", float64(r.PeakBytes), float64(reports["report"].PeakBytes), 0.01)
			if check(t, r); t.Failed() {
				t.Logf("%s\n%+v\n%q", r.Headline, r.Findings, r.Notes)
			}
		})
	}
	return truth
}

func near(t *testing.T, what string, got, want, share float64) {
	t.Helper()
	if math.Abs(got-want) > share*want {
		t.Errorf("%s is %.0f, want %.0f", what, got, want)
	}
}

func isHealthy(t *testing.T, r *report.Report) {
	if r.Verdict != report.Healthy {
		t.Errorf("the verdict is %s", r.Verdict)
	}
}

func onlyFinding(t *testing.T, r *report.Report, cause string, line int) report.Finding {
	t.Helper()
	finding := harness.Finding(t, r, cause)
	if len(r.Findings) != 1 || finding.IsGuess || line > 0 && finding.Sites[0].Line != line {
		t.Errorf("want only %s, at line %d", cause, line)
	}
	return finding
}

func leaks(t *testing.T, r *report.Report) {
	finding := onlyFinding(t, r, "python-retained", long.LeakLine)
	near(t, "the leak", float64(finding.Bytes), leak*r.Job.DurationSeconds, 0.05)
	near(t, "its rate", finding.BytesPerSecond, leak, 0.05)
	if !strings.Contains(strings.Join(finding.Holders, " "), long.LeakHolder) {
		t.Errorf("it is held by %q", finding.Holders)
	}
}

func checkTrainings(t *testing.T, seconds float64, seed uint64) {
	healthy := long.Training{Seconds: seconds, Epoch: epoch, Seed: seed}
	leaking, spiking, recycled, onGPU := healthy, healthy, healthy, healthy
	leaking.Leak, spiking.SpikeAt, recycled.WorkerLeak = leak, 0.4*seconds, 200*units.KiB
	onGPU.HasGPU, onGPU.GPULeak = true, leak
	t.Run("healthy", func(t *testing.T) { checkBoth(t, healthy, isHealthy) })
	t.Run("leak", func(t *testing.T) { checkBoth(t, leaking, leaks) })
	t.Run("spike", func(t *testing.T) {
		checkBoth(t, spiking, func(t *testing.T, r *report.Report) {
			near(t, "the spike", float64(onlyFinding(t, r, "spike", long.SpikeLine).Bytes), long.SpikeBytes, 0.05)
		})
	})
	t.Run("recycled workers", func(t *testing.T) {
		checkBoth(t, recycled, func(t *testing.T, r *report.Report) {
			isHealthy(t, r)
			if !slices.ContainsFunc(r.Notes, func(note string) bool { return strings.Contains(note, "being replaced") }) {
				t.Error("no note of the workers' growth")
			}
		})
	})
	t.Run("GPU", func(t *testing.T) {
		checkBoth(t, onGPU, func(t *testing.T, r *report.Report) {
			near(t, "the leak", float64(onlyFinding(t, r, "gpu-retained", 0).Bytes), leak*seconds, 0.05)
		})
	})
}

func TestSeventeenHours(t *testing.T) { checkTrainings(t, night, 0) }

func TestAWeek(t *testing.T) { checkBoth(t, leakingWeek, leaks) }

// A sample holds only what has changed, so one that stays must take over the changes of those that go.
func TestThinningChangesNoSampleThatStays(t *testing.T) {
	path, _ := write(t, leakingNight)
	whole, lean := ledger.Build(open(t, path, record.Ample)), ledger.Build(open(t, path, record.Lean))
	if whole.Downsampled.Samples > 0 || len(lean.Times)+lean.Downsampled.Samples != len(whole.Times) {
		t.Fatalf("%d samples less %d, and %d less %d", len(whole.Times), whole.Downsampled.Samples, len(lean.Times), lean.Downsampled.Samples)
	}
	for _, kind := range []ledger.Kind{ledger.Live, ledger.Imported, ledger.HeapSlack, ledger.Shared, ledger.Libraries} {
		want, got := whole.Sum(whole.Select(kind)), lean.Sum(lean.Select(kind))
		for at, time := range lean.Times {
			if was := want[whole.Index(time)]; math.Abs(got[at]-was) > 1 {
				t.Fatalf("%s is %.0f at %v s, and was %.0f", kind, got[at], time, was)
			}
		}
	}
}

// lineSizes gives the mean text of a frame, of a process, and of one process in a sample.
func lineSizes(t *testing.T, path string) map[string]float64 {
	sizes, counts := map[string]float64{}, map[string]float64{}
	for line := range bytes.Lines(harness.Unpacked(t, path)) {
		for kind, item := range map[string]string{"frame": `"frame"`, "process": `"pid"`, "sample": `"anon"`} {
			if bytes.HasPrefix(line, []byte(`{"`+kind+`"`)) {
				sizes[kind], counts[kind] = sizes[kind]+float64(len(line)), counts[kind]+float64(bytes.Count(line, []byte(item)))
			}
		}
	}
	for kind := range sizes {
		sizes[kind] /= counts[kind]
	}
	return sizes
}

func TestLinesAreAsLargeAsRealOnes(t *testing.T) {
	path, _ := write(t, long.Training{Seconds: 20, Epoch: 5})
	madeUp := lineSizes(t, path)
	for kind, size := range lineSizes(t, filepath.Join(harness.Root(), "test/replay/testdata/leaf_classifier.wm")) {
		if t.Logf("a %s has %.0f bytes, and a real one %.0f", kind, madeUp[kind], size); madeUp[kind] < 0.9*size || madeUp[kind] > 3*size {
			t.Fail()
		}
	}
}
