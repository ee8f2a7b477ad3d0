package gpu_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"whymem/internal/record"
	"whymem/test/harness"
)

const (
	nvmlPrelude = "import os, subprocess, sys, threading, time\nfrom fake_gpu import *\nMiB = 1 << 20\n"
	// nobodysPID is above any that a kernel gives out.
	nobodysPID = 4_900_000
)

func nvmlJob(t *testing.T, code string) []string {
	return []string{"--", harness.Python(t), "-c", nvmlPrelude + code}
}

func recordGPU(t *testing.T, double *harness.NVML, code string, variables ...string) *record.Recording {
	t.Helper()
	path, _ := double.Record(variables, nvmlJob(t, code)...)
	return openRecording(t, path)
}

func openRecording(t *testing.T, path string) *record.Recording {
	t.Helper()
	recording, err := record.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	return recording
}

// fullest is the device with this UUID in the last sample that gives it the most tenants.
func fullest(t *testing.T, gpu record.GPU, uuid string) (found record.DeviceUsage) {
	t.Helper()
	for _, sample := range gpu.Samples {
		for _, usage := range sample.Devices {
			if gpu.Devices[usage.ID].UUID == uuid && len(usage.Processes) >= len(found.Processes) {
				found = usage
			}
		}
	}
	if found.ID == 0 {
		t.Fatalf("no sample has %s: %+v", uuid, gpu)
	}
	return found
}

func wholeGPU(place int) string { return harness.UUID(place, false) }

func wantEqual[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestNVMLSeesTheJobAndStrangers(t *testing.T) {
	t.Parallel()
	double := harness.FakeNVML(t, harness.GPUs(3))
	stranger := harness.Start(t, exec.Command("sleep", "600")).Process.Pid
	double.Stranger(0, stranger, harness.GiB)
	double.Stranger(0, nobodysPID, 2*harness.GiB)
	r := recordGPU(t, double, "hold(2, 900*MiB, busy=True); hold(0, 300*MiB); await_readings(2)", "CUDA_VISIBLE_DEVICES=2,0")

	wantEqual(t, "driver", r.GPU.Driver, record.Driver{Version: "570.54.03"})
	wantEqual(t, "devices", r.GPU.Devices, map[int]record.Device{
		1: {ID: 1, UUID: wholeGPU(0), Name: "Tesla T4", Index: 0, Instance: record.Unknown, Total: 16 * harness.GiB},
		3: {ID: 3, UUID: wholeGPU(2), Name: "Tesla T4", Index: 2, Instance: record.Unknown, Total: 16 * harness.GiB},
	})
	wantEqual(t, "numberings", r.GPU.Numberings, map[int]record.Numbering{1: {Process: 1, Devices: []int{3, 1}}})
	slices.Reverse(r.GPU.Samples) // the job may end in the middle of the last reading, which then finds it idle
	wantEqual(t, "GPU 2", fullest(t, r.GPU, wholeGPU(2)).Processes, []record.GPUProcessUsage{{Process: 1, Bytes: 900 * harness.MiB, Busy: new(true)}})
	shared := fullest(t, r.GPU, wholeGPU(0))
	slices.SortFunc(shared.Processes, func(a, b record.GPUProcessUsage) int { return a.PID - b.PID })
	owner, _ := exec.Command("id", "-un").Output()
	wantEqual(t, "GPU 0", shared, record.DeviceUsage{ID: 1, Used: 3*harness.GiB + 300*harness.MiB, Processes: []record.GPUProcessUsage{
		{Process: 1, Bytes: 300 * harness.MiB, Busy: new(false)},
		{PID: stranger, Program: "sleep", User: strings.TrimSpace(string(owner)), Bytes: harness.GiB, Busy: new(false)},
		{PID: nobodysPID, Unattributed: true, Bytes: 2 * harness.GiB, Busy: new(false)},
	}})
	if len(r.Processes) != 1 {
		t.Errorf("the bridge was taken for part of the job: %+v", r.Processes)
	}
}

// The list is more than twice as long as the first buffer, and each entry differs, so that a wrong stride shows.
func TestNVMLReadsEachReleasesLayout(t *testing.T) {
	t.Parallel()
	const strangers, reserved = 300, 200 * harness.MiB
	for release, suffix := range map[int]string{440: "", 470: "_v2", 510: "_v3", 535: "_v3", 570: "_v3"} {
		t.Run(strconv.Itoa(release), func(t *testing.T) {
			t.Parallel()
			double := harness.FakeNVML(t, harness.Driver{Release: release, GPUs: []harness.GPU{{Reserved: reserved}}})
			want := record.DeviceUsage{ID: 1}
			for i := range strangers {
				tenant := record.GPUProcessUsage{PID: nobodysPID + i, Unattributed: true, Bytes: int64(i+1) << 16, Busy: new(false)}
				double.Stranger(0, tenant.PID, tenant.Bytes)
				want.Processes, want.Used = append(want.Processes, tenant), want.Used+tenant.Bytes
			}
			if suffix != "_v3" {
				want.Used += reserved // the first version cannot tell it apart
			}
			wantEqual(t, "usage", fullest(t, recordGPU(t, double, "await_readings()").GPU, wholeGPU(0)), want)
			for _, call := range double.Calls() {
				if _, called, isList := strings.Cut(call.Function, "RunningProcesses"); isList && called != suffix {
					t.Fatalf("called %s, though there is a newer one", call.Function)
				}
			}
		})
	}
}

func TestNVMLKeepsUnknownApartFromZero(t *testing.T) {
	t.Parallel()
	double := harness.FakeNVML(t, harness.Driver{HidesBytes: true, HidesUtilisation: true, GPUs: []harness.GPU{
		{MemoryError: harness.NotSupported}, {ListError: harness.NotSupported}, {Error: harness.GPUIsLost},
	}})
	gpu := recordGPU(t, double, "hold(0, 300*MiB, busy=True); await_readings()").GPU
	wantEqual(t, "usage", fullest(t, gpu, wholeGPU(0)),
		record.DeviceUsage{ID: 1, Used: record.Unknown, Processes: []record.GPUProcessUsage{{Process: 1, Bytes: record.Unknown}}})
	wantEqual(t, "total", gpu.Devices[1].Total, record.Unknown)
	wantEqual(t, "troubles", []string{gpu.Devices[1].Trouble, gpu.Devices[2].Trouble, gpu.Devices[3].Trouble}, []string{
		"its memory cannot be read: not supported", "its processes cannot be listed: not supported",
		"cannot be read: the GPU has fallen off the bus",
	})
}

// Slurm hides the other jobs' GPUs with a cgroup, and numbers the rest from 0.
func TestNVMLSkipsForbiddenDevices(t *testing.T) {
	t.Parallel()
	forbidden := harness.GPU{Error: harness.NoPermission}
	double := harness.FakeNVML(t, harness.Driver{GPUs: []harness.GPU{forbidden, {}, forbidden, {}}})
	gpu := recordGPU(t, double, "hold(3, MiB); await_readings()", "CUDA_VISIBLE_DEVICES=0,1", "SLURM_JOB_GPUS=1,3").GPU
	wantEqual(t, "devices", len(gpu.Devices), 2)
	wantEqual(t, "nvidia-smi's numbers", indexesOf(gpu, gpu.Numberings[1]), []int{1, 3})
}

func indexesOf(gpu record.GPU, numbering record.Numbering) (indexes []int) {
	for _, id := range numbering.Devices {
		indexes = append(indexes, gpu.Devices[id].Index)
	}
	return indexes
}

func TestNVMLReadsMIGInstances(t *testing.T) {
	t.Parallel()
	slice := harness.GPU{Name: "A100 MIG 1g.5gb", Total: 5 * harness.GiB}
	double := harness.FakeNVML(t, harness.Driver{GPUs: []harness.GPU{{}, {Name: "A100", Instances: []harness.GPU{slice, {Total: -1}, slice}}}})
	uuid := harness.UUID(3, true)
	gpu := recordGPU(t, double, "hold(3, 300*MiB, busy=True); await_readings()", "CUDA_VISIBLE_DEVICES="+uuid).GPU
	wantEqual(t, "devices", gpu.Devices, map[int]record.Device{3: {ID: 3, UUID: uuid, Name: slice.Name, Index: 1, Instance: 2, Total: slice.Total}})
	wantEqual(t, "tenants", fullest(t, gpu, uuid).Processes, []record.GPUProcessUsage{{Process: 1, Bytes: 300 * harness.MiB}})
	wantEqual(t, "numbering", gpu.Numberings[1], record.Numbering{Process: 1, Devices: []int{3}})
}

func TestNVMLReadsMPSAndGraphicsLists(t *testing.T) {
	t.Parallel()
	double := harness.FakeNVML(t, harness.GPUs(2))
	gpu := recordGPU(t, double, "hold(1, MiB, kind='mps'); hold(0, 2*MiB, kind='graphics'); await_readings()", "CUDA_VISIBLE_DEVICES=1").GPU
	wantEqual(t, "the MPS client", fullest(t, gpu, wholeGPU(1)).Processes, []record.GPUProcessUsage{{Process: 1, Bytes: harness.MiB}})
	wantEqual(t, "the renderer", fullest(t, gpu, wholeGPU(0)).Processes, []record.GPUProcessUsage{{Process: 1, Bytes: 2 * harness.MiB, Busy: new(false)}})
	wantEqual(t, "numbering", gpu.Numberings[1], record.Numbering{Process: 1, Devices: []int{2}})
}

func TestNVMLNumbersEachProcessByItsOwnVariables(t *testing.T) {
	t.Parallel()
	double := harness.FakeNVML(t, harness.GPUs(3))
	gpu := recordGPU(t, double, `
rank = "from fake_gpu import *; hold(cuda(0), 1 << 20); await_readings(2)"
subprocess.run([sys.executable, "-c", rank], env=dict(os.environ, CUDA_VISIBLE_DEVICES="2,1"), check=True)
os.environ["CUDA_VISIBLE_DEVICES"] = "1"
hold(cuda(0), MiB); await_readings()`, "CUDA_VISIBLE_DEVICES=0").GPU
	wantEqual(t, "the parent, which changed its own", gpu.Numberings[1], record.Numbering{Process: 1, Devices: []int{2}, IsGuess: true})
	delete(gpu.Numberings, 1)
	wantEqual(t, "ranks", len(gpu.Numberings), 1)
	for _, numbering := range gpu.Numberings {
		wantEqual(t, "the rank", indexesOf(gpu, numbering), []int{2, 1})
	}
}

func TestNVMLSeesAContextMadeAtTeardown(t *testing.T) {
	t.Parallel()
	double := harness.FakeNVML(t, harness.GPUs(2))
	gpu := recordGPU(t, double, "hold(1, MiB); await_readings(2); hold(0, 300*MiB); time.sleep(0.5); os._exit(0)").GPU
	wantEqual(t, "tenants", fullest(t, gpu, wholeGPU(0)).Processes, []record.GPUProcessUsage{{Process: 1, Bytes: 300 * harness.MiB, Busy: new(false)}})
}

func TestNVMLKnowsTheJobsThreads(t *testing.T) {
	t.Parallel()
	double := harness.FakeNVML(t, harness.Driver{PIDs: "thread", GPUs: make([]harness.GPU, 1)})
	gpu := recordGPU(t, double, `
thread = threading.Thread(target=lambda: (hold(0, MiB), await_readings(3)))
thread.start(); thread.join(); await_readings(2)`).GPU
	wantEqual(t, "tenants", fullest(t, gpu, wholeGPU(0)).Processes, []record.GPUProcessUsage{{Process: 1, Bytes: record.Unknown, Busy: new(false)}})
}

// The job lists its own PID in both cases. From an old driver that can only be some process of the host's.
func TestNVMLInAContainer(t *testing.T) {
	t.Parallel()
	for release, isOurs := range map[int]bool{535: false, 570: true} {
		t.Run(strconv.Itoa(release), func(t *testing.T) {
			t.Parallel()
			double, folder := harness.FakeNVML(t, harness.Driver{Release: release, GPUs: make([]harness.GPU, 1)}), t.TempDir()
			contained := []string{"unshare", "--map-root-user", "--pid", "--fork", "--mount-proc"}
			if output, err := exec.Command(contained[0], append(contained[1:], "true")...).CombinedOutput(); err != nil {
				t.Skipf("cannot make a PID namespace here: %v %s", err, output)
			}
			command := double.Command(folder, append([]string{"run", "-o", "job.wm"}, nvmlJob(t, "hold(0, MiB); await_readings()")...)...)
			command.Path, command.Args = "/usr/bin/env", slices.Concat([]string{"env"}, contained, command.Args)
			wantEqual(t, "status", harness.Start(t, command).Wait().Code, 0)
			r := openRecording(t, filepath.Join(folder, "job.wm"))
			want := record.GPUProcessUsage{PID: r.Header.Job.PID, Unattributed: true, Bytes: harness.MiB, Busy: new(false)}
			if isOurs {
				want.Process, want.PID, want.Unattributed = 1, 0, false
			}
			wantEqual(t, "tenants", fullest(t, r.GPU, wholeGPU(0)).Processes, []record.GPUProcessUsage{want})
		})
	}
}

func TestNVMLIsSilentWithoutAGPU(t *testing.T) {
	t.Parallel()
	for name, driver := range map[string]harness.Driver{
		"no driver": {InitError: harness.DriverNotLoaded}, "no device": {}, "none allowed": {GPUs: []harness.GPU{{Error: harness.NoPermission}}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			j := startGPUJob(t, driver)
			harness.AwaitEnd(t, "the bridge", j.bridge())
			r, result := j.finish()
			wantEqual(t, "recorded", r.GPU, record.GPU{})
			if said := strings.ToLower(strings.ReplaceAll(result.Stderr, j.recording, "")); strings.Contains(said, "nvml") || strings.Contains(said, "driver") {
				t.Errorf("said: %s", said)
			}
		})
	}
}

func TestNVMLLeavesTheJobsSignalsAndOutputAlone(t *testing.T) {
	t.Parallel()
	j := startGPUJob(t, harness.GPUs(1))
	bridge := j.bridge()
	if group, _ := syscall.Getpgid(bridge); group == j.Process.Process.Pid {
		t.Error("the bridge is in the job's process group")
	}
	maps, _ := os.ReadFile("/proc/" + strconv.Itoa(bridge) + "/maps")
	if !strings.Contains(string(maps), "libnvidia-ml") || strings.Contains(string(maps), "whymem-probe") {
		t.Errorf("the bridge should have NVML and no probe:\n%s", maps)
	}
	for _, descriptor := range []string{"1", "2"} {
		target, _ := os.Readlink("/proc/" + strconv.Itoa(bridge) + "/fd/" + descriptor)
		wantEqual(t, "descriptor "+descriptor, target, os.DevNull)
	}
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGUSR1} {
		wantEqual(t, "sending a signal", syscall.Kill(bridge, signal), nil)
	}
	j.awaitMoreCalls()
	wantEqual(t, "the bridge at work", j.bridge(), bridge)
}
