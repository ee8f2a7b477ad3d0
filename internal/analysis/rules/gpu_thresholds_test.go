package rules_test

import (
	"testing"

	rt "whymem/internal/record/recordtest"
)

func TestThresholdsOfGrowthOnADevice(t *testing.T) {
	rising := func(start, mib float64) curve { return rt.Sum(level(start), rt.Rise(mib, 0, 30)) }
	alone := func(u user) node {
		u.process = 1
		return node{users: []user{u}}
	}
	slowly := func(seconds float64) node {
		return node{seconds: seconds, users: []user{{process: 1, allocated: ramp(9000, 0.2)}}}
	}
	checkGPUCases(t, map[string]gpuCase{
		"tensors, under 32 MiB": {node: alone(user{allocated: rising(100, 31)})},
		"tensors, over 32 MiB":  {node: alone(user{allocated: rising(100, 33)}), causes: "gpu-retained", mib: 33},
		// The level is 9000 MiB, a context of 300, and half of the growth.
		"under 5% of the level":          {node: alone(user{allocated: rising(9000, 470)})},
		"over 5% of the level":           {node: alone(user{allocated: rising(9000, 490)}), causes: "gpu-retained", mib: 490},
		"a small share, for under 5 min": {node: slowly(295)},
		"a small share, for over 5 min":  {node: slowly(305), causes: "gpu-retained", mib: 61},
		"for under a quarter of the run": {node: alone(user{allocated: from(23, ramp(0, 100))})},
		"for over a quarter of the run":  {node: alone(user{allocated: from(22, ramp(0, 100))}), causes: "gpu-retained", mib: 800},
		"by the driver, under 64 MiB":    {node: alone(user{driver: rising(400, 63)})},
		"by the driver, over 64 MiB":     {node: alone(user{driver: rising(400, 66)}), causes: "gpu-retained?", mib: 66},
		"torch's cache, under 32 MiB":    {node: alone(user{allocated: level(100), reserved: rising(100, 31)})},
		"torch's cache, over 32 MiB":     {node: alone(user{allocated: level(100), reserved: rising(100, 33)}), causes: "gpu-slack", mib: 33},
	})
}

func TestThresholdsOfSlackAtAFailure(t *testing.T) {
	// With 15 GiB of tensors, 808 MiB is 5% of what is reserved. The device has 84 MiB free.
	failing := func(request, slack string) node {
		return node{users: []user{{process: 1, allocated: level(15360)}}, failure: refusal(request+" MiB", "15.00 GiB", slack+" MiB")}
	}
	checkGPUCases(t, map[string]gpuCase{
		"under 5% unused":            {node: failing("500.00", "800.00"), causes: "over-capacity"},
		"over 5% unused":             {node: failing("500.00", "820.00"), causes: "gpu-slack", mib: 820},
		"enough for the request":     {node: failing("900.00", "820.00"), causes: "gpu-slack", mib: 820},
		"not enough for the request": {node: failing("910.00", "820.00"), causes: "over-capacity"},
	})
}

func TestThresholdsOfAStrayContext(t *testing.T) {
	sizes := func(context, work float64) node { return node{users: []user{sized(1, 0, context), sized(1, 1, work)}} }
	checkGPUCases(t, map[string]gpuCase{
		"under twice as much elsewhere":      {node: sizes(420, 830)},
		"over twice as much elsewhere":       {node: sizes(420, 850), causes: strayed, mib: 420},
		"under 640 MiB":                      {node: sizes(630, 1400), causes: strayed, mib: 630},
		"over 640 MiB":                       {node: sizes(650, 1400)},
		"under four times as much elsewhere": {node: sizes(900, 3550)},
		"over four times as much elsewhere":  {node: sizes(900, 3650), causes: strayed + "?", mib: 900},
		"under 1 GiB":                        {node: sizes(1020, 9000), causes: strayed + "?", mib: 1020},
		"over 1 GiB":                         {node: sizes(1030, 9000)},
	})
}
