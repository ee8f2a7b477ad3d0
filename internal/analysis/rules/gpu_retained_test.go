package rules_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"whymem/internal/analysis/report"
	"whymem/internal/record"
	"whymem/internal/units"
)

func survivors(reach record.Reach, hops int) func(*record.Recording) {
	return func(r *record.Recording) {
		held := record.Held{Source: record.Source{Stack: stackOf(r, "train.py main loss = model(x)")}, Reach: reach, Link: 3, Bytes: units.MiB, Hops: hops}
		r.GPU.Survivors = []record.Survivors{{Time: 20, Process: 1, Held: []record.DeviceHeld{{Held: held, Count: 9}}, Links: []record.Link{
			{Kind: record.ModuleLink, Label: "__main__"}, {Parent: 1, Edge: "losses", Type: "list", Length: 90}, {Parent: 2, Type: "torch.Tensor"},
		}}}
	}
}

// stepsAtOnce has an optimizer make its state at the start.
func stepsAtOnce(r *record.Recording) {
	state := record.Tensors{Stack: stackOf(r, "train.py main optimizer.step()", "torch/optim/adam.py _init_group"), Since: 0.1, Bytes: units.GiB}
	r.GPU.Peaks = []record.DevicePeak{{Time: 1, Process: 1, Allocated: units.GiB, Tensors: []record.Tensors{state}}}
}

func TestGrowthOnTheDevice(t *testing.T) {
	one := func(u user) []user { u.process = 1; return []user{u} }
	leak := one(user{allocated: steps(ramp(2000, 100), 500)})
	fragments := one(user{allocated: steps(level(2000), 1000), reserved: ramp(3000, 100)})
	warmUp := func(time float64) float64 { return 2000 + 400*min(time, 8) }
	untilHalfway := func(c curve) curve { return func(time float64) float64 { return c(min(time, 15)) } }
	checkGPUCases(t, map[string]gpuCase{
		"in training, before a long teardown": {
			node:   node{users: one(user{allocated: untilHalfway(ramp(2000, 100)), requests: untilHalfway(ramp(0, 1000))}), change: stepsAtOnce},
			causes: "gpu-retained", mib: 1450,
		},
		"in training, up to a level": {node: node{users: one(user{allocated: untilHalfway(ramp(2000, 100))}), change: stepsAtOnce}},
		"tensors": {
			node: node{users: leak, change: survivors(record.Rooted, 2)}, causes: "gpu-retained", mib: 3000,
			says: list("losses -> list[90] -> Tensor", "loss = model(x)", "would fill the 16 GiB of cuda:0 (nvidia-smi 0) in 2 min", ".cpu()"),
		},
		"graphs": {
			node:   node{users: leak, change: survivors(record.Rooted, 9-1)},
			causes: "gpu-retained", says: list("autograd graph"),
		},
		"garbage": {
			node: node{users: leak, change: survivors(record.Garbage, 2)}, causes: "gpu-retained", says: list("gc.collect()"),
		},
		"with a census that came early": {
			node: node{users: leak, change: func(r *record.Recording) {
				survivors(record.Rooted, 2)(r)
				early := &r.GPU.Survivors[0]
				later := record.Survivors{Time: 25, Process: 1, Held: []record.DeviceHeld{{Held: record.Held{Source: early.Held[0].Source, Bytes: units.GiB}}}}
				early.Links = append(early.Links, record.Link{Parent: 1, Edge: "optimizer", Type: "torch.Tensor"})
				state := record.Held{Source: record.Source{Stack: stackOf(r, "train.py main optimizer.step()")}, Reach: record.Rooted, Link: 4, Bytes: 100 * units.MiB}
				early.Held = append(early.Held, record.DeviceHeld{Held: state})
				r.GPU.Survivors = []record.Survivors{later, *early}
			}},
			causes: "gpu-retained", says: list("losses -> list[90] -> Tensor", "loss = model(x)"), omits: list("optimizer"),
		},
		"without a census": {node: node{users: leak}, causes: "gpu-retained", says: list("what holds them is not known")},
		"held natively": {
			node: node{users: leak, change: func(r *record.Recording) {
				survivors(record.Unreached, 0)(r)
				r.GPU.Survivors[0].Links = nil
			}},
			causes: "gpu-retained", says: list("native code may keep them", "loss = model(x)"),
		},
		"in every rank": {
			node:   node{users: []user{leak[0], {process: 2, gpu: 1, allocated: ramp(2000, 100)}}},
			causes: "gpu-retained", mib: 6000,
		},
		"by the driver alone": {
			node: node{users: one(user{driver: ramp(2000, 100)})}, causes: "gpu-retained?", mib: 3000,
		},
		"outside torch": {
			node:   node{users: one(user{allocated: level(2000), driver: ramp(2300, 100)})},
			causes: "gpu-retained?", mib: 3000, says: list("another library"),
		},
		"slowly, for long": {
			node: node{seconds: 600, users: one(user{allocated: ramp(9000, 0.3)})}, causes: "gpu-retained", mib: 180,
		},
		"training":               {node: node{users: one(training(1, 0))}, says: list(report.LiveTensors, report.TorchSlack, report.ContextPart)},
		"warm-up":                {node: node{users: one(user{allocated: warmUp})}},
		"warm-up, by the driver": {node: node{users: one(user{driver: warmUp})}},
		"a model loaded last":    {node: node{users: one(user{allocated: from(26, ramp(-26000, 1000))})}},
		"outputs kept for an epoch": {
			node: node{users: one(user{allocated: func(time float64) float64 { return 2000 + 300*math.Mod(time, 7) }})},
		},
		"longer and longer batches": {
			node: node{users: one(user{allocated: func(time float64) float64 { return steps(level(2000), 100*time)(time) }})},
		},
		"fragments": {
			node: node{users: fragments}, causes: "gpu-slack", mib: 3000, says: list(`"id":"expandable-segments"`, "gpu:0"),
		},
		"fragments, though expandable": {
			node:   node{users: fragments, environment: map[string]string{"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}},
			causes: "gpu-slack", omits: list("expandable-segments"),
		},
		"fragments in an old torch": {
			node: node{users: fragments, torch: "1.13.1"}, causes: "gpu-slack", omits: list("expandable-segments"),
		},
		"a large, level cache": {node: node{users: one(user{allocated: level(2000), reserved: level(12000)})}},
	})
}

func TestReadingsAtRandomPointsOfAStepAreNoGrowth(t *testing.T) {
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 1))
		step := func(float64) float64 { return 1000 + 6000*math.Pow(random.Float64(), 0.3+float64(seed%4)/2) }
		n := node{seconds: 3 + float64(seed%30), users: []user{{process: 1, allocated: step}}}
		if r := worded(n.record()); len(r.Findings) > 0 {
			t.Errorf("seed %d: %s", seed, r.Headline)
		}
	}
}
