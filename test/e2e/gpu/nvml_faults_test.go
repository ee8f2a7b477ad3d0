package gpu_test

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"whymem/internal/capture/launch"
	"whymem/internal/record"
	"whymem/internal/sys/nvml"
	"whymem/test/harness"
)

// gpuJob is a job that runs until it is told to finish.
type gpuJob struct {
	*harness.Process
	t         *testing.T
	double    *harness.NVML
	recording string
}

func startGPUJob(t *testing.T, driver harness.Driver) *gpuJob {
	folder := t.TempDir()
	j := &gpuJob{t: t, double: harness.FakeNVML(t, driver), recording: filepath.Join(folder, "job.wm")}
	job := nvmlJob(t, "hold(0, MiB)\nwhile not os.path.exists('finish'): time.sleep(0.02)")
	j.Process = harness.Start(t, j.double.Command(folder, append([]string{"run", "-o", j.recording}, job...)...))
	return j
}

// bridge is the PID that last called the driver.
func (j *gpuJob) bridge() int {
	harness.WaitFor(j.t, "a call of the driver", func() bool { return len(j.double.Calls()) > 0 })
	calls := j.double.Calls()
	return calls[len(calls)-1].PID
}

func (j *gpuJob) awaitMoreCalls() {
	const severalReadings = 20
	before := len(j.double.Calls())
	harness.WaitFor(j.t, "more readings", func() bool { return len(j.double.Calls()) > before+severalReadings })
}

func (j *gpuJob) await(what string, holds func(*record.Recording) bool) {
	harness.WaitFor(j.t, what, func() bool {
		recording, err := record.Open(j.recording)
		return err == nil && holds(recording)
	})
}

func (j *gpuJob) finish() (*record.Recording, harness.Result) {
	harness.Write(j.t, j.Dir, "finish", "")
	result := j.Wait()
	wantEqual(j.t, "status", result.Code, 0)
	return openRecording(j.t, j.recording), result
}

func TestNVMLThatHangsStallsNothing(t *testing.T) {
	t.Parallel()
	j := startGPUJob(t, harness.Driver{HangsIn: "nvmlInit"})
	bridge, before := j.bridge(), 0.0
	j.await("a first sample", func(r *record.Recording) bool { before = r.Duration(); return before > 0 })
	j.await("samples during the hang", func(r *record.Recording) bool { return r.Duration() > before+2.5 })
	r, _ := j.finish()
	if !strings.Contains(r.GPU.Driver.Trouble, "had not answered") {
		t.Errorf("got %+v, want word of the hang", r.GPU.Driver)
	}
	harness.AwaitEnd(t, "the bridge", bridge)
}

func TestNVMLBridgeDiesWithWhymem(t *testing.T) {
	t.Parallel()
	j := startGPUJob(t, harness.Driver{HangsIn: "nvmlInit"})
	bridge := j.bridge()
	wantEqual(t, "killing whymem", j.Process.Process.Kill(), nil)
	harness.AwaitEnd(t, "the bridge", bridge)
}

func TestNVMLThatCrashesIsStartedAgain(t *testing.T) {
	t.Parallel()
	j := startGPUJob(t, harness.GPUs(2))
	j.await("a reading", func(r *record.Recording) bool { return len(r.GPU.Samples) > 0 })
	j.double.Set(harness.Driver{CrashesIn: "MemoryInfo", GPUs: make([]harness.GPU, 2)})
	j.await("word of the crash", func(r *record.Recording) bool {
		return strings.Contains(r.GPU.Driver.Trouble, "crashed, or was killed, in nvmlDeviceGetMemoryInfo")
	})
	j.double.Set(harness.Driver{GPUs: []harness.GPU{{}, {Error: harness.GPUIsLost}}})
	j.await("readings again", func(r *record.Recording) bool { return r.GPU.Driver.Trouble == "" })
	r, _ := j.finish()
	wantEqual(t, "devices", len(r.GPU.Devices), 2)
	wantEqual(t, "the lost one", r.GPU.Devices[2], record.Device{
		ID: 2, UUID: wholeGPU(1), Name: "Tesla T4", Index: 1, Instance: record.Unknown, Total: 16 * harness.GiB,
		Trouble: "cannot be read: the GPU has fallen off the bus",
	})
}

func TestNVMLThatKeepsHangingIsGivenUp(t *testing.T) {
	t.Parallel()
	double := harness.FakeNVML(t, harness.Driver{HangsIn: "GetComputeRunning", GPUs: make([]harness.GPU, 1)})
	monitor := nvml.Watch(nvml.Options{Start: launch.StartBackground, Environment: double.Environment(), Patience: 200 * time.Millisecond})
	defer monitor.Stop()
	attempts := 0
	for update := range monitor.Updates {
		if attempts++; update.Err == nil || !strings.Contains(update.Err.Error(), "the driver hung in nvml") {
			t.Fatalf("got %+v, want word of the hang", update)
		}
	}
	wantEqual(t, "attempts", attempts, 4)
	for _, call := range double.Calls() {
		harness.AwaitEnd(t, "the bridge", call.PID)
	}
}

func TestNVMLReadsAtOnceWhenHurried(t *testing.T) {
	t.Parallel()
	double := harness.FakeNVML(t, harness.GPUs(1))
	monitor := nvml.Watch(nvml.Options{Start: launch.StartBackground, Environment: double.Environment(), Pause: func(time.Duration) time.Duration { return time.Minute }})
	defer monitor.Stop()
	first := <-monitor.Updates
	monitor.Hurry()
	if second := <-monitor.Updates; second.Err != nil || second.At.Sub(first.At) >= time.Minute {
		t.Errorf("got %+v after %+v", second, first)
	}
}

func TestNVMLOfAnotherVersionIsTold(t *testing.T) {
	t.Parallel()
	j := startGPUJob(t, harness.Driver{InitError: harness.VersionMismatch})
	j.await("word of the mismatch", func(r *record.Recording) bool { return strings.Contains(r.GPU.Driver.Trouble, "version") })
	j.finish()
	wantEqual(t, "calls", len(j.double.Calls()), 1)
}

func TestDoctorTriesNVML(t *testing.T) {
	t.Parallel()
	double := harness.FakeNVML(t, harness.Driver{})
	for want, driver := range map[string]harness.Driver{
		"ok GPU driver 570.54.03, 2 x Tesla T4 (16 GiB)":  harness.GPUs(2),
		"ok GPU no NVIDIA GPU: the driver is not loaded":  {InitError: harness.DriverNotLoaded},
		"no GPU NVML did not start":                       {InitError: harness.VersionMismatch},
		"partly GPU driver 570.54.03, 1 x unknown; GPU 0": {GPUs: []harness.GPU{{Error: harness.GPUIsLost}}},
	} {
		double.Set(driver)
		said := harness.Start(t, double.Command("", "doctor", "--python", harness.Python(t))).Wait().Stdout
		if !strings.Contains(strings.Join(strings.Fields(said), " "), want) {
			t.Errorf("want %q in:\n%s", want, said)
		}
	}
}
