package rules_test

import (
	"testing"

	"whymem/internal/record"
)

func TestStrayContextsFromTheDriverAlone(t *testing.T) {
	ranks := func(context, work float64) []user {
		return []user{sized(1, 0, work), sized(2, 0, context), sized(2, 1, work), sized(3, 0, context), sized(3, 2, work), sized(4, 0, context), sized(4, 3, work)}
	}
	checkGPUCases(t, map[string]gpuCase{
		"beside real work": {
			node: node{users: []user{sized(1, 0, 420), sized(1, 1, 6000)}}, causes: strayed, mib: 420, says: list("gpu:0"),
		},
		"each rank leaves one": {
			node: node{users: ranks(305, 9000)}, causes: strayed, mib: 915, says: list("3 processes"),
		},
		"eager ones, by ranks": {node: node{users: ranks(1200, 2000)}, causes: strayed, mib: 3600},
		"an eager one":         {node: node{users: []user{sized(1, 0, 900), sized(1, 1, 9000)}}, causes: strayed + "?"},
		"idle, beside a small busy model": {
			node:   node{users: []user{sized(1, 0, 420).running(false), sized(1, 1, 500).running(true)}},
			causes: strayed, says: list("run nothing"),
		},
		"only at teardown": {
			node:   node{users: []user{{process: 1, driver: from(29.85, level(420))}, sized(1, 1, 6000)}},
			causes: strayed, mib: 420,
		},
		"in a short run": {node: node{seconds: 1, users: []user{sized(1, 0, 420), sized(1, 1, 6000)}}, causes: strayed},
		"renumbered": {
			node:   node{users: []user{sized(1, 2, 420), sized(1, 3, 6000)}, visible: map[int][]int{1: {2, 3}}},
			causes: strayed, says: list("gpu:2", "cuda:0 (nvidia-smi 2)", "works on cuda:1 (nvidia-smi 3)"),
		},
		"one small holding":              {node: node{users: []user{sized(1, 0, 420)}}},
		"a small process beside a large": {node: node{users: []user{sized(1, 0, 420), sized(2, 1, 9000)}}},
		"a small model on two GPUs":      {node: node{users: []user{sized(1, 0, 520), sized(1, 1, 440)}}},
		"DataParallel":                   {node: node{users: []user{sized(1, 0, 9000), sized(1, 1, 4000), sized(1, 2, 4000)}}},
		"unequal stages":                 {node: node{users: []user{sized(1, 0, 1300), sized(1, 1, 14000)}}},
		"two pipelines, unequal stages": {
			node: node{users: []user{sized(1, 0, 1300), sized(1, 1, 9000), sized(2, 2, 1300), sized(2, 3, 9000)}},
		},
		"a small stage that is busy": {
			node: node{users: []user{sized(1, 0, 500).running(true), sized(1, 1, 9000).running(true)}},
		},
		"a small stage that varies": {
			node: node{users: []user{{process: 1, driver: steps(level(400), 200)}, sized(1, 1, 9000)}},
		},
		"a large idle holding": {
			node: node{users: []user{sized(1, 0, 5000).running(false), sized(1, 1, 9000).running(true)}},
		},
		"sizes unknown": {
			node: node{users: []user{sized(1, 0, unknown), sized(1, 1, unknown)}}, says: list(`"peak_bytes":null`, "did not say"), omits: list("gpu_peak_bytes"),
		},
		"someone else's": {
			node: node{users: []user{sized(1, 1, 6000)}, others: map[int][]record.GPUProcessUsage{0: {{PID: 7, Bytes: mib(420)}}}},
		},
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
		"empty_cache": {
			node: beside(idle(emptyCache...)), causes: strayed, mib: 300, says: list("before empty_cache()", `"via":{"file":"/env/lib/python3.12/site-packages/lightning/cuda.py"`),
		},
		"pinning": {
			node: beside(idle("train.py feed batch = batch.pin_memory()")), causes: strayed, says: list("thread that pins"),
		},
		"a probe": {
			node: beside(idle("train.py main", "torch/cuda/__init__.py set_device")), causes: strayed, says: list("only this process's own GPU"),
		},
		"any call": {
			node: beside(idle("train.py main setup()")), causes: strayed, says: list("before any other CUDA call"),
		},
		"a barrier": {
			node:   beside(user{process: 1, allocated: level(0), reserved: level(2), requests: ramp(1, 10), creation: barrier}),
			causes: strayed, says: list("device_id"),
		},
		"a checkpoint, freed": {
			node: beside(user{process: 1, allocated: loaded(0), requests: level(400), creation: torchLoad}), causes: strayed, mib: 3300, says: list("map_location"),
		},
		"a checkpoint, kept": {
			node: beside(user{process: 1, allocated: loaded(3000), requests: level(400), creation: torchLoad}), causes: strayed,
		},
		"a loaded model, at work": {
			node: beside(user{process: 1, allocated: steps(level(3000), 200), creation: torchLoad}),
		},
		"a loaded model, alone": {
			node: node{users: []user{{process: 1, allocated: level(3000), requests: level(400), creation: torchLoad}}},
		},
		"a stage that is over": {
			node: beside(user{process: 1, allocated: loaded(0), requests: level(4000), creation: list("train.py main encoder.to(0)")}),
		},
		"a tiny stage":             {node: beside(user{process: 1, allocated: level(9), reserved: level(22)})},
		"another library's device": {node: beside(user{process: 1, allocated: level(0), driver: level(5000)})},
		"another library, busy":    {node: beside(user{process: 1, allocated: level(0), driver: level(500)}.running(true))},
		"no work anywhere":         {node: node{users: []user{idle(emptyCache...), {process: 1, gpu: 1, allocated: level(0)}}}},
		"a helper with no GPU": {
			node: node{users: []user{idle(emptyCache...), training(2, 0)}}, causes: strayed, says: list("works on no GPU"),
		},
		"a rank that has not begun": {
			node: node{users: []user{training(1, 0), {process: 2, gpu: 1, allocated: level(0)}}},
		},
		"seen only from inside, at the end": {
			node: beside(user{process: 1, creation: emptyCache}), causes: strayed, says: list(`"is_size_unknown":true`),
		},
		"in a container": {
			node: node{
				users:  []user{{process: 1, allocated: level(0), driver: level(absent)}, {process: 1, gpu: 1, allocated: level(900), driver: level(absent)}},
				others: map[int][]record.GPUProcessUsage{1: {{PID: 7, Unattributed: true, Bytes: mib(1200)}}},
			},
			causes: strayed, says: list(`"is_size_unknown":true`, `"is_partial":true`, "are unattributed"),
		},
		"numbered the other way than guessed": {
			node: node{isGuess: true, users: []user{{process: 1, gpu: 1, allocated: level(100)}}, change: func(r *record.Recording) {
				r.GPU.Numberings[1] = record.Numbering{Process: 1, Devices: []int{2, 1}, IsGuess: true}
			}},
			says: list("cuda:1? (nvidia-smi 1)"), omits: list("nvidia-smi 0"),
		},
	})
}
