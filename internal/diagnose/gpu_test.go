package diagnose

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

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
			report := Diagnose(c.record(), Liveness{})
			var encoded strings.Builder
			encoder := json.NewEncoder(&encoded)
			encoder.SetEscapeHTML(false)
			if err := encoder.Encode(report); err != nil {
				t.Fatal(err)
			}
			var causes []string
			for _, finding := range report.Findings {
				if causes = append(causes, finding.Cause); finding.IsGuess {
					causes[len(causes)-1] += "?"
				}
			}
			if got := strings.Join(causes, " "); got != c.causes || (report.Verdict == Problem) != (c.causes != "") {
				t.Errorf("%s with %q, want %q", report.Verdict, got, c.causes)
			} else if c.mib > 0 && math.Abs(float64(report.Findings[0].Bytes)/units.MiB-c.mib) > 0.15*c.mib {
				t.Errorf("got %s, want %.0f MiB", units.Bytes(report.Findings[0].Bytes), c.mib)
			}
			for _, text := range slices.Concat(c.says, c.omits) {
				if want := slices.Contains(c.says, text); strings.Contains(encoded.String(), text) != want {
					t.Errorf("says %q: want %v", text, want)
				}
			}
			if report.GrowthBytes != 0 || report.Limit.SecondsLeft != nil {
				t.Errorf("the host is level, but has %d of growth and the limit %+v", report.GrowthBytes, report.Limit)
			}
			if t.Failed() {
				t.Logf("%s\n%+v\n%q %q", report.Headline, report.Findings, report.Notes, report.Warnings)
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

const stray1 = "gpu-stray-context"

func TestStrayContextsFromTheDriverAlone(t *testing.T) {
	ranks := func(context, work float64) []user {
		return []user{sized(1, 0, work), sized(2, 0, context), sized(2, 1, work), sized(3, 0, context), sized(3, 2, work), sized(4, 0, context), sized(4, 3, work)}
	}
	checkGPUCases(t, map[string]gpuCase{
		"beside real work":     {node: node{users: []user{sized(1, 0, 420), sized(1, 1, 6000)}}, causes: stray1, mib: 420, says: list("gpu:0")},
		"each rank leaves one": {node: node{users: ranks(305, 9000)}, causes: stray1, mib: 915, says: list("3 processes")},
		"eager ones, by ranks": {node: node{users: ranks(1200, 2000)}, causes: stray1, mib: 3600},
		"an eager one":         {node: node{users: []user{sized(1, 0, 900), sized(1, 1, 9000)}}, causes: stray1 + "?"},
		"idle, beside a small busy model": {
			node: node{users: []user{sized(1, 0, 420).running(false), sized(1, 1, 500).running(true)}}, causes: stray1, says: list("run nothing"),
		},
		"only at teardown": {node: node{users: []user{{process: 1, driver: from(29.85, level(420))}, sized(1, 1, 6000)}}, causes: stray1, mib: 420},
		"in a short run":   {node: node{seconds: 1, users: []user{sized(1, 0, 420), sized(1, 1, 6000)}}, causes: stray1},
		"renumbered": {
			node:   node{users: []user{sized(1, 2, 420), sized(1, 3, 6000)}, visible: map[int][]int{1: {2, 3}}},
			causes: stray1, says: list("gpu:2", "cuda:0 (nvidia-smi 2)", "works on cuda:1 (nvidia-smi 3)"),
		},
		"one small holding":              {node: node{users: []user{sized(1, 0, 420)}}},
		"a small process beside a large": {node: node{users: []user{sized(1, 0, 420), sized(2, 1, 9000)}}},
		"a small model on two GPUs":      {node: node{users: []user{sized(1, 0, 520), sized(1, 1, 440)}}},
		"DataParallel":                   {node: node{users: []user{sized(1, 0, 9000), sized(1, 1, 4000), sized(1, 2, 4000)}}},
		"unequal stages":                 {node: node{users: []user{sized(1, 0, 1300), sized(1, 1, 14000)}}},
		"two pipelines, unequal stages":  {node: node{users: []user{sized(1, 0, 1300), sized(1, 1, 9000), sized(2, 2, 1300), sized(2, 3, 9000)}}},
		"a small stage that is busy":     {node: node{users: []user{sized(1, 0, 500).running(true), sized(1, 1, 9000).running(true)}}},
		"a small stage that varies":      {node: node{users: []user{{process: 1, driver: steps(level(400), 200)}, sized(1, 1, 9000)}}},
		"a large idle holding":           {node: node{users: []user{sized(1, 0, 5000).running(false), sized(1, 1, 9000).running(true)}}},
		"sizes unknown":                  {node: node{users: []user{sized(1, 0, unknown), sized(1, 1, unknown)}}, says: list(`"peak_bytes":null`, "did not say"), omits: list("gpu_peak_bytes")},
		"someone else's":                 {node: node{users: []user{sized(1, 1, 6000)}, others: map[int][]record.Tenant{0: {{PID: 7, Bytes: mib(420)}}}}},
	})
}

func TestStrayContextsWithTorch(t *testing.T) {
	beside := func(u user) node { return node{users: []user{u, training(1, 1)}} }
	loaded := func(after float64) curve {
		return func(time float64) float64 {
			if time < 2 {
				return 3000
			}
			return after
		}
	}
	barrier := list("train.py main dist.barrier()", "torch/distributed/distributed_c10d.py barrier")
	checkGPUCases(t, map[string]gpuCase{
		"empty_cache": {node: beside(idle(emptyCache...)), causes: stray1, mib: 300, says: list("before empty_cache()", `"via":{"file":"/env/lib/python3.12/site-packages/lightning/cuda.py"`)},
		"pinning":     {node: beside(idle("train.py feed batch = batch.pin_memory()")), causes: stray1, says: list("thread that pins")},
		"a probe":     {node: beside(idle("train.py main", "torch/cuda/__init__.py set_device")), causes: stray1, says: list("only this process's own GPU")},
		"any call":    {node: beside(idle("train.py main setup()")), causes: stray1, says: list("before any other CUDA call")},
		"a barrier": {
			node:   beside(user{process: 1, allocated: level(0), reserved: level(2), requests: ramp(1, 10), creation: barrier}),
			causes: stray1, says: list("device_id"),
		},
		"a checkpoint, freed": {
			node: beside(user{process: 1, allocated: loaded(0), requests: level(400), creation: torchLoad}), causes: stray1, mib: 3300, says: list("map_location"),
		},
		"a checkpoint, kept":        {node: beside(user{process: 1, allocated: loaded(3000), requests: level(400), creation: torchLoad}), causes: stray1},
		"a loaded model, at work":   {node: beside(user{process: 1, allocated: steps(level(3000), 200), creation: torchLoad})},
		"a loaded model, alone":     {node: node{users: []user{{process: 1, allocated: level(3000), requests: level(400), creation: torchLoad}}}},
		"a stage that is over":      {node: beside(user{process: 1, allocated: loaded(0), requests: level(4000), creation: list("train.py main encoder.to(0)")})},
		"a tiny stage":              {node: beside(user{process: 1, allocated: level(9), reserved: level(22)})},
		"another library's device":  {node: beside(user{process: 1, allocated: level(0), driver: level(5000)})},
		"another library, busy":     {node: beside(user{process: 1, allocated: level(0), driver: level(500)}.running(true))},
		"no work anywhere":          {node: node{users: []user{idle(emptyCache...), {process: 1, gpu: 1, allocated: level(0)}}}},
		"a helper with no GPU":      {node: node{users: []user{idle(emptyCache...), training(2, 0)}}, causes: stray1, says: list("works on no GPU")},
		"a rank that has not begun": {node: node{users: []user{training(1, 0), {process: 2, gpu: 1, allocated: level(0)}}}},
		"seen only from inside, at the end": {
			node: beside(user{process: 1, creation: emptyCache}), causes: stray1, says: list(`"is_size_unknown":true`),
		},
		"in a container": {
			node: node{
				users:  []user{{process: 1, allocated: level(0), driver: level(absent)}, {process: 1, gpu: 1, allocated: level(900), driver: level(absent)}},
				others: map[int][]record.Tenant{1: {{PID: 7, Unattributed: true, Bytes: mib(1200)}}},
			},
			causes: stray1, says: list(`"is_size_unknown":true`, `"is_partial":true`, "are unattributed"),
		},
		"numbered the other way than guessed": {
			node: node{isGuess: true, users: []user{{process: 1, gpu: 1, allocated: level(100)}}, change: func(r *record.Recording) {
				r.GPU.Numberings[1] = record.Numbering{Process: 1, Devices: []int{2, 1}, IsGuess: true}
			}},
			says: list("cuda:1? (nvidia-smi 1)"), omits: list("nvidia-smi 0"),
		},
	})
}

func survivors(reach record.Reach, hops int) func(*record.Recording) {
	return func(r *record.Recording) {
		held := record.Held{Source: record.Source{Stack: stackOf(r, "train.py main loss = model(x)")}, Reach: reach, Link: 3, Bytes: units.MiB, Hops: hops}
		r.GPU.Survivors = []record.Survivors{{Time: 20, Process: 1, Held: []record.DeviceHeld{{Held: held, Count: 9}}, Links: []record.Link{
			{Kind: record.ModuleLink, Label: "__main__"}, {Parent: 1, Edge: "losses", Type: "list", Length: 90}, {Parent: 2, Type: "torch.Tensor"},
		}}}
	}
}

func TestGrowthOnTheDevice(t *testing.T) {
	one := func(u user) []user { u.process = 1; return []user{u} }
	leak := one(user{allocated: steps(ramp(2000, 100), 500)})
	fragments := one(user{allocated: steps(level(2000), 1000), reserved: ramp(3000, 100)})
	warmUp := func(time float64) float64 { return 2000 + 400*min(time, 8) }
	checkGPUCases(t, map[string]gpuCase{
		"tensors": {
			node: node{users: leak, change: survivors(record.Rooted, 2)}, causes: "gpu-retained", mib: 3000,
			says: list("losses -> list[90] -> Tensor", "loss = model(x)", "fills the 16 GiB of cuda:0 (nvidia-smi 0) in 2 min", ".cpu()"),
		},
		"graphs":           {node: node{users: leak, change: survivors(record.Rooted, graphHops-1)}, causes: "gpu-retained", says: list("autograd graph")},
		"garbage":          {node: node{users: leak, change: survivors(record.Garbage, 2)}, causes: "gpu-retained", says: list("gc.collect()")},
		"without a census": {node: node{users: leak}, causes: "gpu-retained", says: list("what holds them is not known")},
		"in every rank": {
			node: node{users: []user{leak[0], {process: 2, gpu: 1, allocated: ramp(2000, 100)}}}, causes: "gpu-retained", mib: 6000,
		},
		"by the driver alone": {node: node{users: one(user{driver: ramp(2000, 100)})}, causes: "gpu-retained?", mib: 3000},
		"outside torch": {
			node: node{users: one(user{allocated: level(2000), driver: ramp(2300, 100)})}, causes: "gpu-retained?", mib: 3000, says: list("another library"),
		},
		"slowly, for long":       {node: node{seconds: 600, users: one(user{allocated: ramp(9000, 0.3)})}, causes: "gpu-retained", mib: 180},
		"training":               {node: node{users: one(training(1, 0))}, says: list(LiveTensors, TorchSlack, ContextPart)},
		"warm-up":                {node: node{users: one(user{allocated: warmUp})}},
		"warm-up, by the driver": {node: node{users: one(user{driver: warmUp})}},
		"a model loaded last":    {node: node{users: one(user{allocated: from(26, ramp(-26000, 1000))})}},
		"outputs kept for an epoch": {
			node: node{users: one(user{allocated: func(time float64) float64 { return 2000 + 300*math.Mod(time, 7) }})},
		},
		"longer and longer batches": {
			node: node{users: one(user{allocated: func(time float64) float64 { return steps(level(2000), 100*time)(time) }})},
		},
		"fragments": {node: node{users: fragments}, causes: "gpu-slack", mib: 3000, says: list(`"id":"expandable-segments"`, "gpu:0")},
		"fragments, though expandable": {
			node:   node{users: fragments, environment: map[string]string{"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}},
			causes: "gpu-slack", omits: list("expandable-segments"),
		},
		"fragments in an old torch": {node: node{users: fragments, torch: "1.13.1"}, causes: "gpu-slack", omits: list("expandable-segments")},
		"a large, level cache":      {node: node{users: one(user{allocated: level(2000), reserved: level(12000)})}},
	})
}

func TestReadingsAtRandomPointsOfAStepAreNoGrowth(t *testing.T) {
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 1))
		step := func(float64) float64 { return 1000 + 6000*math.Pow(random.Float64(), 0.3+float64(seed%4)/2) }
		n := node{seconds: 3 + float64(seed%30), users: []user{{process: 1, allocated: step}}}
		if report := Diagnose(n.record(), Liveness{}); len(report.Findings) > 0 {
			t.Errorf("seed %d: %s", seed, report.Headline)
		}
	}
}

func refusal(request, free, allocated, slack string) string {
	return fmt.Sprintf("torch.OutOfMemoryError: CUDA out of memory. Tried to allocate %s. GPU 0 has a total capacity of 16.00 GiB of which %s is free. "+
		"Of the allocated memory %s is allocated by PyTorch, and %s is reserved by PyTorch but unallocated.", request, free, allocated, slack)
}

func TestOutOfDeviceMemory(t *testing.T) {
	const noContext = "RuntimeError: CUDA error: out of memory"
	tight := refusal("2.00 GiB", "84.00 MiB", "15.50 GiB", "120.00 MiB")
	full := []user{{process: 1, allocated: level(15900)}}
	alice := func(gpu int, size float64) map[int][]record.Tenant {
		return map[int][]record.Tenant{gpu: {{PID: 4242, Program: "python", User: "alice", Bytes: mib(size)}}}
	}
	forward, moving := list("train.py main loss = model(x)"), list("train.py main model.to(device)", "torch/nn/modules/module.py _apply")
	atEnd := func(time float64) float64 { return math.Floor(time / 29.5) }
	checkGPUCases(t, map[string]gpuCase{
		"too large": {
			node: node{users: full, failure: tight, failureStack: forward}, causes: "over-capacity",
			says: list("CUDA ran out of memory on cuda:0 (nvidia-smi 0)", "loss = model(x)", "the job held 16 GiB", "no other process"),
		},
		"at once": {node: node{seconds: 0.5, users: full, failure: tight}, causes: "over-capacity", says: list("too soon")},
		"shared": {
			node:   node{users: []user{training(1, 2)}, visible: map[int][]int{1: {2}}, others: alice(2, 10800), failure: refusal("2.00 GiB", "84.00 MiB", "5.00 GiB", "20.00 MiB")},
			causes: "over-capacity", says: list("cuda:0 (nvidia-smi 2)", "process 4242 (python, alice) 11 GiB", "other processes hold"),
		},
		"by a leak": {
			node: node{users: []user{{process: 1, allocated: ramp(1000, 490)}}, others: alice(0, 300), failure: tight}, causes: "gpu-retained", says: list("had been growing", "alice"),
		},
		"by a late leak": {
			node:   node{seconds: 10000, users: []user{{process: 1, allocated: func(time float64) float64 { return 2000 + 30*max(time-9550, 0) }}}, failure: tight},
			causes: "gpu-retained",
		},
		"while a model loads": {node: node{seconds: 8, users: []user{{process: 1, allocated: ramp(0, 1980)}}, failure: tight, failureStack: moving}, causes: "over-capacity"},
		"by a model for each request": {
			node:   node{users: []user{{process: 1, allocated: func(time float64) float64 { return 1050 * math.Ceil(time/2) }}}, failure: tight, failureStack: moving},
			causes: "gpu-retained",
		},
		"by fragments": {
			node:   node{users: []user{{process: 1, allocated: level(10000), reserved: level(15900)}}, failure: refusal("2.00 GiB", "84.00 MiB", "10.00 GiB", "5.50 GiB")},
			causes: "gpu-slack", mib: 5632, says: list("expandable-segments"),
		},
		"by fragments, in older words": {
			node: node{users: full, failure: "RuntimeError: CUDA out of memory. Tried to allocate 2.00 GiB (GPU 0; 16.00 GiB total capacity; " +
				"10.00 GiB already allocated; 84.00 MiB free; 15.50 GiB reserved in total by PyTorch)"},
			causes: "gpu-slack", mib: 5632,
		},
		"by more than the fragments": {node: node{users: full, failure: refusal("9.00 GiB", "84.00 MiB", "10.00 GiB", "5.50 GiB")}, causes: "over-capacity"},
		"by the other ranks' contexts": {
			node: node{
				users:   []user{{process: 1, allocated: level(15000)}, sized(2, 0, 500), sized(2, 1, 15300), sized(3, 0, 500), sized(3, 2, 15300)},
				failure: refusal("512.00 MiB", "84.00 MiB", "14.60 GiB", "20.00 MiB"),
			},
			causes: stray1, mib: 1000,
		},
		"a stray context on a full GPU": {
			node:   node{users: []user{training(1, 1)}, others: alice(0, 16300), failure: noContext, failureStack: emptyCache},
			causes: stray1, says: list("gpu:0", "alice", "before empty_cache()", "failed to make"),
		},
		"a stage for a full GPU": {
			node:   node{users: []user{training(1, 1)}, others: alice(0, 16300), failure: noContext, failureStack: moving},
			causes: "over-capacity", says: list("ran out of memory on cuda:0", "alice"),
		},
		"its only GPU is taken": {node: node{others: alice(0, 16300), failure: noContext, failureStack: moving}, causes: "over-capacity", says: list("alice", "the job held nothing")},
		"cuBLAS on its own GPU, beside a full one": {
			node:   node{users: []user{{process: 1, gpu: 1, allocated: level(16000)}}, others: alice(0, 16300), failure: "CUBLAS_STATUS_ALLOC_FAILED", failureStack: forward},
			causes: "over-capacity", says: list("ran out of memory on cuda:1"),
		},
		"told only by a launcher":           {node: node{users: []user{{process: 2, allocated: level(15900)}}, failure: tight}, causes: "over-capacity", says: list("the job held 16 GiB")},
		"caught, and fatal":                 {node: node{users: []user{{process: 1, allocated: level(9000), refusals: atEnd}}, exitCode: 1}, causes: "over-capacity"},
		"caught, and got over":              {node: node{users: []user{{process: 1, allocated: level(9000), refusals: atEnd}}}, says: list("caught 1 CUDA out-of-memory error")},
		"caught long before another error":  {node: node{users: []user{{process: 1, allocated: level(9000), refusals: level(3)}}, exitCode: 1}},
		"by the driver alone":               {node: node{seconds: 3, users: []user{sized(1, 0, 16300)}, exitCode: 1}, causes: "over-capacity?", says: list("most likely")},
		"full all along, and another error": {node: node{users: []user{sized(1, 0, 16300)}, exitCode: 1}},
		"full of cache, and another error":  {node: node{seconds: 3, users: []user{{process: 1, allocated: level(4000), reserved: level(16000)}}, exitCode: 1}},
		"full, and interrupted":             {node: node{seconds: 3, users: []user{sized(1, 0, 16300)}, exitCode: 130}},
	})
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
		{"/lib/libcudart.so.12.2.140", "", "", false},
		{"/lib/libcudart.so.12", "", "", false},
		{"/lib/libcuda.so.535.54.03", "", "EAGER", false},
	} {
		want := gpuCase{node: node{
			users: []user{sized(1, 0, 3000)}, libraries: list(c.library), torch: c.torch, environment: map[string]string{"CUDA_MODULE_LOADING": c.setting},
		}}
		if want.omits = list(cudaLazyID); c.helps {
			want.says, want.omits = list(`"suggestions":[{"id":"cuda-lazy"`, "--remedy cuda-lazy"), nil
		}
		cases[fmt.Sprint(c)] = want
	}
	cases["no GPU is used"] = gpuCase{node: node{libraries: list("/lib/libcudart.so.11.8.89")}, omits: list(cudaLazyID)}
	checkGPUCases(t, cases)
}

func TestWhatIsSaidOfDevices(t *testing.T) {
	stranger := map[int][]record.Tenant{0: {{PID: 7, Unattributed: true, Bytes: mib(900)}}}
	checkGPUCases(t, map[string]gpuCase{
		"an unused driver": {node: node{others: stranger}, says: list(`"gpus":[]`, `"warnings":[]`, `"notes":[]`), omits: list("gpu_peak")},
		"a process that came with the job": {
			node: node{others: stranger, change: func(r *record.Recording) { r.GPU.Samples[0].Devices[0].Tenants = nil }},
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

func TestTheHostsLeakAndTheDevicesAreKeptApart(t *testing.T) {
	host := ending(job(30, ramp(100, 10), container), 0, 0, 0)
	alone := Diagnose(host, Liveness{})
	host.GPU = node{users: []user{{process: 1, allocated: ramp(2000, 100)}}}.record().GPU
	both := Diagnose(host, Liveness{})
	if both.GrowthBytes != alone.GrowthBytes || *both.Limit.SecondsLeft != *alone.Limit.SecondsLeft || len(both.Findings) != 2 ||
		!strings.HasPrefix(both.Headline, alone.Headline+"; and GPU memory grows") {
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
	report := Diagnose(r, Liveness{})
	var got []string
	for _, part := range report.Footprint {
		got = append(got, fmt.Sprint(part.Bytes/units.MiB, " ", part.Name))
	}
	want := list("700 CUDA driver: heap, with eagerly loaded kernels", "500 job.py:7  main", "256 "+pinnedPart,
		"100 CUDA libraries: code, data and kernels", "80 CUDA libraries: heap", "44 shared memory not yet surveyed", "30 CUDA driver: code and data")
	if !slices.Equal(got, want) || report.PeakBytes != mib(1710) {
		t.Errorf("the peak is %s, in %q", units.Bytes(report.PeakBytes), got)
	}
}
