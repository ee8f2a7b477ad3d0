package rules_test

import (
	"fmt"
	"math"
	"testing"

	"whymem/internal/record"
)

func refusal(request, allocated, slack string) string {
	return fmt.Sprintf("torch.OutOfMemoryError: CUDA out of memory. Tried to allocate %s. "+
		"GPU 0 has a total capacity of 16.00 GiB of which 84.00 MiB is free. "+
		"Of the allocated memory %s is allocated by PyTorch, and %s is reserved by PyTorch but unallocated.", request, allocated, slack)
}

func TestOutOfDeviceMemory(t *testing.T) {
	const noContext = "RuntimeError: CUDA error: out of memory"
	tight := refusal("2.00 GiB", "15.50 GiB", "120.00 MiB")
	full := []user{{process: 1, allocated: level(15900)}}
	alice := func(gpu int, size float64) map[int][]record.GPUProcessUsage {
		return map[int][]record.GPUProcessUsage{gpu: {{PID: 4242, Program: "python", User: "alice", Bytes: mib(size)}}}
	}
	forward, moving := list("train.py main loss = model(x)"), list("train.py main model.to(device)", "torch/nn/modules/module.py _apply")
	atEnd := func(time float64) float64 { return math.Floor(time / 29.5) }
	checkGPUCases(t, map[string]gpuCase{
		"too large": {
			node: node{users: full, failure: tight, failureStack: forward}, causes: "over-capacity",
			says: list("CUDA ran out of memory on cuda:0 (nvidia-smi 0)", "loss = model(x)", "the job held 16 GiB", "no other process"),
		},
		"at once": {
			node: node{seconds: 0.5, users: full, failure: tight}, causes: "over-capacity", says: list("too soon"),
		},
		"shared": {
			node:   node{users: []user{training(1, 2)}, visible: map[int][]int{1: {2}}, others: alice(2, 10800), failure: refusal("2.00 GiB", "5.00 GiB", "20.00 MiB")},
			causes: "over-capacity", says: list("cuda:0 (nvidia-smi 2)", "process 4242 (python, alice) 11 GiB", "other processes hold"),
		},
		"by a leak": {
			node:   node{users: []user{{process: 1, allocated: ramp(1000, 490)}}, others: alice(0, 300), failure: tight},
			causes: "gpu-retained", says: list("had been growing", "alice"),
		},
		"by a late leak": {
			node:   node{seconds: 10000, users: []user{{process: 1, allocated: func(time float64) float64 { return 2000 + 30*max(time-9550, 0) }}}, failure: tight},
			causes: "gpu-retained",
		},
		"in its first forward pass": {
			node:   node{seconds: 3, users: []user{{process: 1, allocated: func(time float64) float64 { return 100 + 19000*max(time-2.2, 0) }}}, failure: tight, failureStack: forward},
			causes: "over-capacity",
		},
		"beside growth that would not have made room": {
			node: node{users: []user{{process: 1, allocated: ramp(15800, 2)}}, failure: tight}, causes: "over-capacity",
		},
		"by a small leak on a full device": {
			node: node{users: []user{{process: 1, allocated: ramp(15800, 2)}}, failure: refusal("128.00 MiB", "15.50 GiB", "20.00 MiB")}, causes: "gpu-retained",
		},
		"while a model loads": {
			node:   node{seconds: 8, users: []user{{process: 1, allocated: ramp(0, 1980)}}, failure: tight, failureStack: moving},
			causes: "over-capacity",
		},
		"by a model for each request": {
			node:   node{users: []user{{process: 1, allocated: func(time float64) float64 { return 1050 * math.Ceil(time/2) }}}, failure: tight, failureStack: moving},
			causes: "gpu-retained",
		},
		"by fragments": {
			node:   node{users: []user{{process: 1, allocated: level(10000), reserved: level(15900)}}, failure: refusal("2.00 GiB", "10.00 GiB", "5.50 GiB")},
			causes: "gpu-slack", mib: 5632, says: list("expandable-segments"),
		},
		"by fragments, in older words": {
			node: node{users: full, failure: "RuntimeError: CUDA out of memory. Tried to allocate 2.00 GiB (GPU 0; 16.00 GiB total capacity; " +
				"10.00 GiB already allocated; 84.00 MiB free; 15.50 GiB reserved in total by PyTorch)"},
			causes: "gpu-slack", mib: 5632,
		},
		"by more than the fragments": {
			node: node{users: full, failure: refusal("9.00 GiB", "10.00 GiB", "5.50 GiB")}, causes: "over-capacity",
		},
		"by the other ranks' contexts": {
			node: node{
				users:   []user{{process: 1, allocated: level(15000)}, sized(2, 0, 500), sized(2, 1, 15300), sized(3, 0, 500), sized(3, 2, 15300)},
				failure: refusal("512.00 MiB", "14.60 GiB", "20.00 MiB"),
			},
			causes: strayed, mib: 1000,
		},
		"a stray context on a full GPU": {
			node:   node{users: []user{training(1, 1)}, others: alice(0, 16300), failure: noContext, failureStack: emptyCache},
			causes: strayed, says: list("gpu:0", "alice", "before empty_cache()", "for lack of room"),
		},
		"a checkpoint for a full GPU": {
			node: node{
				users:  []user{{process: 1, allocated: from(29, ramp(-29000, 1000)), creation: torchLoad}, {process: 1, gpu: 1, allocated: level(0)}},
				others: alice(0, 15000), failure: tight, failureStack: torchLoad,
			},
			causes: strayed, says: list("gpu:0", "alice", "map_location"),
		},
		"before the next stage is loaded": {
			node:   node{users: []user{full[0], {process: 1, gpu: 1, allocated: from(29, level(0))}}, failure: tight},
			causes: "over-capacity",
		},
		"any error beside a full cuda:0": {
			node: node{users: []user{sized(1, 1, 5000)}, others: alice(0, 16300), exitCode: 1}, says: list("while cuda:0 was full", "alice"),
		},
		"a stage for a full GPU": {
			node:   node{users: []user{training(1, 1)}, others: alice(0, 16300), failure: noContext, failureStack: moving},
			causes: "over-capacity", says: list("ran out of memory on cuda:0", "alice"),
		},
		"its only GPU is taken": {
			node:   node{others: alice(0, 16300), failure: noContext, failureStack: moving},
			causes: "over-capacity", says: list("alice", "the job held nothing"),
		},
		"cuBLAS on its own GPU, beside a full one": {
			node:   node{users: []user{{process: 1, gpu: 1, allocated: level(16000)}}, others: alice(0, 16300), failure: "CUBLAS_STATUS_ALLOC_FAILED", failureStack: forward},
			causes: "over-capacity", says: list("ran out of memory on cuda:1"),
		},
		"told only by a launcher": {
			node:   node{users: []user{{process: 2, allocated: level(15900)}}, failure: tight},
			causes: "over-capacity", says: list("the job held 16 GiB"),
		},
		"caught, and fatal": {
			node:   node{users: []user{{process: 1, allocated: level(9000), refusals: atEnd}}, exitCode: 1},
			causes: "over-capacity",
		},
		"caught, and got over": {
			node: node{users: []user{{process: 1, allocated: level(9000), refusals: atEnd}}}, says: list("caught 1 CUDA out-of-memory error"),
		},
		"caught long before another error": {
			node: node{users: []user{{process: 1, allocated: level(9000), refusals: level(3)}}, exitCode: 1},
		},
		"by the driver alone": {
			node:   node{seconds: 3, users: []user{sized(1, 0, 16300)}, exitCode: 1},
			causes: "over-capacity?", says: list("most likely"),
		},
		"full all along, and another error": {node: node{users: []user{sized(1, 0, 16300)}, exitCode: 1}},
		"full of cache, and another error": {
			node: node{seconds: 3, users: []user{{process: 1, allocated: level(4000), reserved: level(16000)}}, exitCode: 1},
		},
		"full, and interrupted": {node: node{seconds: 3, users: []user{sized(1, 0, 16300)}, exitCode: 130}},
	})
}
