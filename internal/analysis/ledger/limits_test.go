package ledger_test

import (
	"testing"

	"whymem/internal/limit"
	"whymem/internal/record"
	rt "whymem/internal/record/recordtest"
	"whymem/internal/units"
)

func TestUsageByEachMeasure(t *testing.T) {
	// A parent has 100 MiB, and its fork has copied 10 of them. Both map 40 MiB of a file and 20 of shared memory.
	// There is a burst of 5 MiB at 1 s, and the cgroup's figure is known at 3 s.
	l := build(rt.Job{
		Processes: []rt.Process{
			{Blocks: blocks(live(7, 100)), File: level(40), Shmem: level(20), Burst: rt.Pulse(5, 1, 2)},
			{Inherited: level(100), Copied: level(10), File: level(40), Shmem: level(20)},
		},
		Charged: rt.Pulse(700, 3, 4), ShmUsed: level(25),
	})
	for measure, want := range map[limit.Measure][]float64{
		limit.Unreclaimable: {130, 135, 130, 130},
		limit.PSS:           {170, 175, 170, 170},
		limit.SummedRSS:     {320, 325, 320, 320},
		limit.Anonymous:     {200, 205, 200, 200},
		limit.AnonymousOnce: {110, 115, 110, 110},
		limit.Charged:       {130, 135, 130, 700},
		limit.TmpfsFiles:    {25, 25, 25, 25},
	} {
		checkSeries(t, string(measure), l.Usage(measure), want...)
	}
	checkSeries(t, "the total, afterwards", l.Total, 170, 170, 170, 170)
}

func TestHeadroom(t *testing.T) {
	for name, c := range map[string]struct {
		kind    limit.Kind
		machine record.Machine
		want    float64
	}{
		"the job alone":                    {limit.Cgroup, record.Machine{}, 900},
		"others in the cgroup":             {limit.Cgroup, record.Machine{Charged: 700 * units.MiB}, 300},
		"page cache in the cgroup":         {limit.Cgroup, record.Machine{Charged: 700 * units.MiB, Reclaimable: 500 * units.MiB}, 800},
		"a charge below the job's":         {limit.Cgroup, record.Machine{Charged: 50 * units.MiB}, 900},
		"others on the machine":            {limit.RAM, record.Machine{Available: 200 * units.MiB}, 200},
		"a machine that does not say":      {limit.RAM, record.Machine{}, 900},
		"--limit counts nothing of others": {limit.Given, record.Machine{Available: units.MiB, Charged: 700 * units.MiB}, 900},
	} {
		l := build(rt.Job{Processes: []rt.Process{{Slack: level(100)}}})
		l.Samples[0].Machine = c.machine
		applied := limit.Limit{Kind: c.kind, Bytes: 1000 * units.MiB, Counts: limit.Unreclaimable}
		if got := inMiB(l.Headroom(applied, l.Usage(applied.Counts), 0)); got != c.want {
			t.Errorf("%s: %v MiB left, want %v", name, got, c.want)
		}
	}
}
