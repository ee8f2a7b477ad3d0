package rules_test

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"whymem/internal/analysis/libraries"
	"whymem/internal/analysis/report"
	"whymem/internal/record"
	"whymem/internal/units"
)

// gpuCase is a job and its diagnosis. The causes are "" for none, and end in "?" for a guess.
type gpuCase struct {
	node
	causes string
	mib    float64 // of the first finding, if given
	// says must be in the JSON, and omits must not.
	says, omits []string
}

func checkGPUCases(t *testing.T, cases map[string]gpuCase) {
	t.Helper()
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			r := worded(c.record())
			var encoded strings.Builder
			encoder := json.NewEncoder(&encoded)
			encoder.SetEscapeHTML(false)
			if err := encoder.Encode(r); err != nil {
				t.Fatal(err)
			}
			var causes []string
			for _, finding := range r.Findings {
				if causes = append(causes, finding.Cause); finding.IsGuess {
					causes[len(causes)-1] += "?"
				}
			}
			if got := strings.Join(causes, " "); got != c.causes || (r.Verdict == report.Problem) != (c.causes != "") {
				t.Errorf("%s with %q, want %q", r.Verdict, got, c.causes)
			} else if c.mib > 0 && math.Abs(float64(r.Findings[0].Bytes)/units.MiB-c.mib) > 0.15*c.mib {
				t.Errorf("got %s, want %.0f MiB", units.Bytes(r.Findings[0].Bytes), c.mib)
			}
			for _, text := range slices.Concat(c.says, c.omits) {
				if want := slices.Contains(c.says, text); strings.Contains(encoded.String(), text) != want {
					t.Errorf("says %q: want %v", text, want)
				}
			}
			if r.GrowthBytes != 0 || r.Limit.SecondsLeft != nil {
				t.Errorf("the host is level, but has %d of growth and the limit %+v", r.GrowthBytes, r.Limit)
			}
			if t.Failed() {
				t.Logf("%s\n%+v\n%q %q", r.Headline, r.Findings, r.Notes, r.Warnings)
			}
		})
	}
}

func list(texts ...string) []string { return texts }

func sized(process, gpu int, mib float64) user {
	return user{process: process, gpu: gpu, driver: level(mib)}
}

func (u user) running(busy bool) user { u.busy = &busy; return u }

func training(process, gpu int) user {
	return user{process: process, gpu: gpu, allocated: steps(level(2000), 3000), reserved: level(5200)}
}

func idle(stack ...string) user { return user{process: 1, allocated: level(0), creation: stack} }

var (
	emptyCache = list("train.py main trainer.fit(model)", "lightning/cuda.py _clear_cuda_memory torch.cuda.empty_cache()", "torch/cuda/memory.py empty_cache")
	torchLoad  = list("train.py main state = restore(path)", "torch/serialization.py load", "torch/_utils.py _cuda")
)

const strayed = "gpu-stray-context"

func withDriver(version string) func(*record.Recording) {
	return func(r *record.Recording) { r.GPU.Driver.Version = version }
}

func TestLazyLoadingIsOfferedOnlyWhereItHelps(t *testing.T) {
	cases := map[string]gpuCase{}
	for _, c := range []struct {
		library, torch, setting string
		helps                   bool
	}{
		{"/lib/libcudart.so.11.8.89", "", "", true},
		{"/lib/libcudart.so.12.1.105", "", "", true},
		{"/usr/local/cuda-11.7/lib64/libcudart.so.11.0", "", "", true},
		{"/lib/libcudart.so.11.7.99", "1.12.1", "", true},
		{"/lib/libcudart.so.12", "2.4.1", "EAGER", true},
		{"/lib/libcudart-d0da41ae.so.11.0", "2.0.1+cu118", "EAGER", true},
		{"/lib/libcudart.so.11.8.89", "", "LAZY", false},
		{"/lib/libcudart.so.11.7.99", "1.13.0", "", false},
		{"/lib/libcudart.so.11.6.55", "", "EAGER", false},
		{"/lib/libcudart.so.11.0", "1.12.1+cu113", "", false},
		{"/lib/libcudart.so.11.0", "", "EAGER", false},
		{"/lib/libcudart.so.12.2.140", "", "", true},
		{"/lib/libcuda.so.535.54.03", "", "EAGER", false},
	} {
		want := gpuCase{node: node{
			users: []user{sized(1, 0, 3000)}, libraries: list(c.library), torch: c.torch, environment: map[string]string{"CUDA_MODULE_LOADING": c.setting},
			change: withDriver("525.60.13"),
		}}
		if want.omits = list(libraries.LazyLoadingID); c.helps {
			want.says, want.omits = list(`"suggestions":[{"id":"cuda-lazy"`, "--remedy cuda-lazy"), nil
		}
		cases[fmt.Sprint(c)] = want
	}
	cases["a driver that loads lazily, under an older runtime"] = gpuCase{
		node:  node{users: []user{sized(1, 0, 3000)}, libraries: list("/lib/libcudart.so.11.8.89"), change: withDriver("535.54.03")},
		omits: list(libraries.LazyLoadingID),
	}
	cases["no GPU is used"] = gpuCase{node: node{libraries: list("/lib/libcudart.so.11.8.89")}, omits: list(libraries.LazyLoadingID)}
	checkGPUCases(t, cases)
}

func TestWhatIsSaidOfDevices(t *testing.T) {
	stranger := map[int][]record.GPUProcessUsage{0: {{PID: 7, Unattributed: true, Bytes: mib(900)}}}
	checkGPUCases(t, map[string]gpuCase{
		"an unused driver": {
			node: node{others: stranger}, says: list(`"gpus":[]`, `"warnings":[]`, `"notes":[]`), omits: list("gpu_peak"),
		},
		"a process that came with the job": {
			node: node{others: stranger, change: func(r *record.Recording) { r.GPU.Samples[0].Devices[0].Processes = nil }},
			says: list("are unattributed", `"peak_bytes":null`, `"is_unattributed":true`),
		},
		"a hung driver": {
			node: node{users: []user{{process: 1, allocated: ramp(1000, 100)}}, change: func(r *record.Recording) {
				r.GPU.Samples, r.GPU.Driver.Trouble = r.GPU.Samples[:50], "the driver hung"
			}},
			causes: "gpu-retained", says: list("unknown after 5 s: the driver hung"),
		},
		"ranks that each name it differently": {
			node: node{users: []user{sized(1, 3, 4000), sized(2, 3, 4000)}, visible: map[int][]int{1: {3}, 2: {2, 3}}},
			says: list("cuda:0 or cuda:1, by process (nvidia-smi 3)", `"gpu_peak_bytes":8388608000`),
		},
		"a MIG device": {
			node: node{users: []user{sized(1, 0, 4000)}, change: func(r *record.Recording) {
				r.GPU.Devices[1] = record.Device{ID: 1, Index: 2, Instance: 1, Total: unknown}
			}},
			says: list("cuda:0 (nvidia-smi 2, MIG device 1)", `"total_bytes":null`),
		},
	})
}

func TestGPULinesThatMakeNoSenseDoNoHarm(t *testing.T) {
	for seed := range uint64(400) {
		random := rand.New(rand.NewPCG(seed, 2))
		id := func() int { return random.IntN(5) - 1 }
		bytes := func() int64 { return []int64{unknown, 0, mib(300), mib(9000), -mib(5), math.MaxInt64}[random.IntN(6)] }
		r := endedWith(job(float64(seed%3)*2, level(100)), int(seed%2), 0, 0)
		for i := range random.IntN(120) {
			time, stack := float64(i/3)/8, record.StackID(id())
			r.Add(record.Line{GPU: &[]record.GPULine{
				{Device: &record.Device{ID: id(), Index: id(), Instance: id(), Total: bytes()}},
				{Numbering: &record.Numbering{Process: id(), Devices: []int{id(), id()}, IsGuess: id() > 1}},
				{Sample: &record.GPUSample{Time: time, Devices: []record.DeviceUsage{{ID: id(), Used: bytes(), Processes: []record.GPUProcessUsage{
					{Process: id(), Bytes: bytes()}, {Process: id(), Bytes: bytes(), Unattributed: true},
				}}}}},
				{Torch: &record.TorchSample{Time: time, Process: id(), Pinned: bytes(), Devices: []record.TorchUsage{
					{Ordinal: id(), Allocated: bytes(), Reserved: bytes(), Allocations: int64(id()), Failures: int64(id())},
				}}},
				{Context: &record.Context{Time: time, Process: id(), Ordinal: id(), Stack: stack}},
				{Survivors: &record.Survivors{Process: id(), Held: []record.DeviceHeld{{Held: record.Held{Link: id(), Bytes: bytes()}, Ordinal: id()}}}},
				{Failure: &record.GPUFailure{Time: time, Process: id(), Stack: stack, Message: fmt.Sprint("Tried to allocate 1.2.3 GiB. GPU ", id())}},
			}[random.IntN(6+int(seed%4)/3)]})
		}
		rep := worded(r)
		if _, err := json.Marshal(rep); err != nil || len(r.GPU.Failures) > 0 && rep.Verdict != report.Problem {
			t.Errorf("seed %d: %s, %v", seed, rep.Verdict, err)
		}
	}
}

func TestTheHostsLeakAndTheDevicesAreKeptApart(t *testing.T) {
	host := endedWith(job(30, ramp(100, 10), container), 0, 0, 0)
	alone := worded(host)
	host.GPU = node{users: []user{{process: 1, allocated: ramp(2000, 100)}}}.record().GPU
	both := worded(host)
	if both.GrowthBytes != alone.GrowthBytes || *both.Limit.SecondsLeft != *alone.Limit.SecondsLeft || len(both.Findings) != 2 ||
		!strings.HasPrefix(both.Headline, alone.Headline+"; and GPU memory grew") {
		t.Errorf("alone: %s, %d\nboth: %s, %d", alone.Headline, alone.GrowthBytes, both.Headline, both.GrowthBytes)
	}
}

func TestTheHostCostOfCUDAIsNamedOnce(t *testing.T) {
	r := node{
		users: []user{{process: 1, allocated: level(900), pinned: 256}}, environment: map[string]string{"CUDA_MODULE_LOADING": "EAGER"},
		libraries: list("/lib/libcuda.so.535.54.03", "/lib/libcudnn_ops.so.9", "/dev/nvidiactl"),
	}.record()
	r.Files[3] = record.File{ID: 3, Kind: record.DataFile, Path: "/dev/nvidiactl", Pattern: "/dev/nvidiactl"}
	r.Frames[2] = record.Frame{ID: 2, Parent: 1, Library: "/lib/libcuda.so.535.54.03"}
	r.Frames[3] = record.Frame{ID: 3, Parent: 1, Library: "/lib/libcublasLt.so.12"}
	for i := range r.Samples {
		usage := &r.Samples[i].Processes[0]
		usage.Anon, usage.Shmem, usage.File = usage.Anon+mib(780), mib(300), mib(130)
		for stack, size := range map[record.StackID]float64{2: 700, 3: 80} {
			usage.Heap = append(usage.Heap, record.Amount{Source: record.Source{Kind: record.Malloc, Stack: stack}, Bytes: mib(size)})
		}
		r.Samples[i].Files = []record.FileUsage{{ID: 1, Bytes: mib(20)}, {ID: 2, Bytes: mib(100)}, {ID: 3, Bytes: mib(10)}}
	}
	rep := worded(r)
	var got []string
	for _, part := range rep.Footprint {
		got = append(got, fmt.Sprint(part.Bytes/units.MiB, " ", part.Name))
	}
	want := list("700 CUDA driver: heap, with eagerly loaded kernels", "500 job.py:7  main", "256 "+report.PinnedPart,
		"100 CUDA libraries: code, data and kernels", "80 CUDA libraries: heap", "44 shared memory not yet surveyed", "30 CUDA driver: code and data")
	if !slices.Equal(got, want) || rep.PeakBytes != mib(1710) {
		t.Errorf("the peak is %s, in %q", units.Bytes(rep.PeakBytes), got)
	}
}
