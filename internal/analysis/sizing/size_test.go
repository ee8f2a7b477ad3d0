package sizing

import (
	"math"
	"slices"
	"strings"
	"testing"

	"whymem/internal/limit"
	"whymem/internal/units"
)

const mib = units.MiB

// ran is an hour's run with a peak and a cost for each worker in MiB. Summed RSS counts twice as much.
func ran(workers int, peak, worker float64, changes ...func(*Run)) Run {
	run := Run{
		Name: "job.wm", Command: []string{"train"}, Seconds: hour, Ranks: 1, Processes: 1 + workers, Workers: workers,
		Parents: min(workers, 1), Demands: map[limit.Measure]Demand{},
	}
	for counts, factor := range map[limit.Measure]float64{limit.PSS: mib, limit.Unreclaimable: mib, limit.SummedRSS: 2 * mib} {
		run.Demands[counts] = Demand{Busy: peak * factor, Worker: around(worker, worker, ownMargin).times(factor)}
	}
	for _, change := range changes {
		change(&run)
	}
	return run
}

func demanding(change func(*Demand)) func(*Run) {
	return func(run *Run) {
		demand := run.Demands[limit.PSS]
		change(&demand)
		run.Demands[limit.PSS] = demand
	}
}

func growing(perHour, room float64, inWorkers bool) func(*Run) {
	return demanding(func(d *Demand) {
		d.Growths = append(d.Growths, Growth{
			PerSecond: around(perHour, perHour, 0.1).times(mib / hour), Seen: perHour * mib, Room: exactly(room * mib), InWorkers: inWorkers,
		})
	})
}

func killed(run *Run) { run.Unfinished, run.IsBroken = "ran out of memory", true }

func lone(run *Run) { run.IsLone = true }

func under(kind limit.Kind, counts limit.Measure) func(*Run) {
	return func(run *Run) { run.Limits = []limit.Limit{{Kind: kind, Bytes: 8 * units.GiB, Counts: counts}} }
}

func TestSize(t *testing.T) {
	endless, eight := math.Inf(1), Question{Workers: new(8)}
	tenHours, eightForTenHours := Question{Hours: new(10.0)}, Question{Workers: new(8), Hours: new(10.0)}
	for name, c := range map[string]struct {
		runs                []Run
		question            Question
		expected            float64
		isRange, lowerBound bool
		notSeen             string
	}{
		"as recorded": {runs: []Run{ran(4, 1400, 100)}, expected: 1400, notSeen: "checkpoint"},
		"one run":     {runs: []Run{ran(2, 1200, 100)}, question: eight, expected: 1800, isRange: true, notSeen: "a second count"},
		"the fit beats the accounts": {
			runs: []Run{ran(4, 1600, 100), ran(2, 1300, 100)}, question: eight, expected: 2200, isRange: true,
		},
		"between two runs":         {runs: []Run{ran(2, 1200, 100), ran(16, 2600, 100)}, question: eight, expected: 1800},
		"fewer workers":            {runs: []Run{ran(4, 1400, 100)}, question: Question{Workers: new(1)}, expected: 1100, isRange: true},
		"the larger of two":        {runs: []Run{ran(4, 1400, 100), ran(4, 1500, 100)}, expected: 1500},
		"workers are not paid for": {runs: []Run{ran(2, 1300, 0), ran(4, 1200, 0)}, question: eight, expected: 1300},
		"a parent that did the work": {
			runs: []Run{ran(0, 1090, 0), ran(2, 1200, 100)}, question: eight, expected: 1800, isRange: true,
		},
		"no workers":                {runs: []Run{ran(0, 1000, 0)}, question: eight, expected: 1000, lowerBound: true, notSeen: "any worker"},
		"a lone child is a program": {runs: []Run{ran(1, 1000, 900, lone)}, question: eight, expected: 1000, lowerBound: true},
		"a lone child of a pool": {
			runs: []Run{ran(1, 1100, 100, lone), ran(2, 1200, 100)}, question: eight, expected: 1800, isRange: true,
		},
		"a peak before the workers": {
			runs: []Run{ran(2, 1200, 100, demanding(func(d *Demand) { d.Idle = 3000 * mib }))}, question: eight, expected: 3000,
		},
		"a leak in the parent": {
			runs: []Run{ran(2, 1200, 100, growing(50, endless, false))}, question: eightForTenHours, expected: 2250, isRange: true,
		},
		"a leak in each worker": {
			runs: []Run{ran(2, 1200, 100, growing(50, endless, true))}, question: eightForTenHours, expected: 3600, isRange: true,
		},
		"a leak that workers share out": {
			runs:     []Run{ran(2, 1200, 100, growing(50, endless, true)), ran(4, 1400, 100, growing(50, endless, true))},
			question: eightForTenHours, expected: 2250, isRange: true,
		},
		"runs of different lengths": {
			runs: []Run{
				ran(2, 1300, 100, growing(100, endless, false), func(r *Run) { r.Seconds = 2 * hour }),
				ran(4, 1400, 100, growing(100, endless, false)),
			},
			question: eight, expected: 1900, isRange: true,
		},
		"a shorter run": {
			runs: []Run{ran(0, 1200, 0, growing(200, endless, false))}, question: Question{Hours: new(0.5)}, expected: 1100, isRange: true,
		},
		"growth with no hours": {runs: []Run{ran(0, 1200, 0, growing(50, endless, false))}, expected: 1200, notSeen: "--hours"},
		"growth with an end":   {runs: []Run{ran(0, 1200, 0, growing(500, 300, false))}, question: tenHours, expected: 1500},
		"a file of unknown size": {
			runs: []Run{ran(0, 1200, 0, func(r *Run) { r.Unsized = []string{"data.mdb"} })}, question: tenHours, expected: 1200,
			lowerBound: true, notSeen: "data.mdb",
		},
		"killed": {runs: []Run{ran(4, 1400, 100, killed)}, expected: 1400, lowerBound: true, notSeen: "ran out of memory"},
		"a killed run does not flatten the fit": {
			runs: []Run{ran(2, 1200, 100), ran(4, 1400, 100), ran(6, 1410, 60, killed)}, question: eight, expected: 1800, isRange: true,
		},
		"a killed run is a floor": {
			runs: []Run{ran(2, 1200, 100), ran(8, 2500, 100, killed)}, question: eight, expected: 2500, lowerBound: true,
		},
		"other commands": {
			runs: []Run{ran(4, 1400, 100), ran(4, 900, 100, func(r *Run) { r.Command = []string{"serve"} })}, expected: 1400, notSeen: "serve",
		},
		"the recorded enforcer": {runs: []Run{ran(4, 1400, 100, under(limit.Slurm, limit.SummedRSS))}, expected: 2800},
		"the chosen enforcer":   {runs: []Run{ran(4, 1400, 100)}, question: Question{Enforcer: Slurm}, expected: 2800},
		"a Slurm with cgroups": {
			runs: []Run{ran(4, 1400, 100, under(limit.Slurm, limit.Unreclaimable))}, question: Question{Enforcer: Slurm}, expected: 1400,
		},
		"ranks of a node": {runs: Nodes([]Run{ran(2, 1200, 100), ran(2, 1200, 100)}), question: eight, expected: 3600, isRange: true},
		"the fuller node": {
			runs: Nodes([]Run{ran(2, 1200, 100), ran(2, 1500, 100, func(r *Run) { r.Host = "other" }), ran(2, 1200, 100)}), expected: 2400,
		},
	} {
		t.Run(name, func(t *testing.T) {
			a := Size(c.runs, c.question)
			if got := float64(a.ExpectedBytes) / mib; math.Abs(got-c.expected) > 0.01 {
				t.Errorf("expected %v MiB, not %v", got, c.expected)
			}
			if !slices.IsSorted([]int64{a.LowBytes, a.ExpectedBytes, a.HighBytes, a.RequestBytes - recorderBytes}) ||
				(a.LowBytes < a.HighBytes) != c.isRange {
				t.Errorf("a wrong range: %+v", a.Estimate)
			}
			if a.IsLowerBound != c.lowerBound || !strings.Contains(strings.Join(a.NotSeen, "\n"), c.notSeen) {
				t.Errorf("lower bound: %v; not seen: %q", a.IsLowerBound, a.NotSeen)
			}
		})
	}
}

func TestTheParts(t *testing.T) {
	a := Size([]Run{ran(2, 1200, 100, growing(50, math.Inf(1), true), growing(10, 70, true))}, Question{Workers: new(4)})
	got := []int64{a.FixedBytes, *a.WorkerBytes, a.BytesPerHour, a.WorkerBytesPerHour, a.BoundedBytes}
	for i, want := range []int64{1000, 100, 100, 25, 140} {
		if math.Abs(float64(got[i]-want*mib)) > units.KiB {
			t.Errorf("part %d is %d bytes, not %d MiB", i, got[i], want)
		}
	}
}

func TestASecondRunNarrowsTheRange(t *testing.T) {
	question := Question{Workers: new(8)}
	one, two := Size([]Run{ran(4, 1400, 100)}, question), Size([]Run{ran(2, 1200, 100), ran(4, 1400, 100)}, question)
	if two.HighBytes-two.LowBytes >= one.HighBytes-one.LowBytes {
		t.Errorf("one run gives %+v, and two %+v", one.Estimate, two.Estimate)
	}
}

func TestALimitAffordsTheWorkersWhoseRequestFits(t *testing.T) {
	const within = 8 * units.GiB
	runs := []Run{ran(2, 1200, 100), ran(4, 1400, 100)}
	for _, enforcer := range []Enforcer{Cgroup, RSS} {
		most := *Size(runs, Question{Enforcer: enforcer, LimitBytes: within}).Affords
		request := func(workers int) int64 {
			return Size(runs, Question{Enforcer: enforcer, Workers: &workers}).RequestBytes
		}
		if request(most) > within || request(most+1) <= within {
			t.Errorf("%s: %d workers ask for %d, and one more for %d", enforcer, most, request(most), request(most+1))
		}
	}
	if most := *Size(runs, Question{LimitBytes: 500 * mib}).Affords; most != -1 {
		t.Errorf("less than the fixed part affords %d workers", most)
	}
}

func TestARequestIsAboveTheLimitThatKilledTheJob(t *testing.T) {
	reached := limit.Limit{Kind: limit.Cgroup, Bytes: 8 * units.GiB, Counts: limit.Unreclaimable}
	runs := []Run{ran(2, 1200, 100), ran(4, 1400, 100, killed, func(r *Run) { r.FatalLimit = &reached })}
	four, two := Size(runs, Question{LimitBytes: reached.Bytes}).Kubernetes, Size(runs, Question{Workers: new(2)}).Kubernetes
	if four.RequestBytes <= reached.Bytes || *four.Affords >= 4 || two.RequestBytes > reached.Bytes/2 {
		t.Errorf("four workers: %+v; two: %+v", four, two)
	}
}

func TestQuantity(t *testing.T) {
	if small, large := Quantity(roundedUp(1270*mib), "M", "G"), Quantity(roundedUp(8190*mib), "M", "G"); small != "1280M" || large != "8G" {
		t.Errorf("got %s and %s", small, large)
	}
}
