package rules_test

import (
	"math"
	"testing"

	"whymem/internal/record"
	rt "whymem/internal/record/recordtest"
)

var inCache = rt.Global("cache", 1)

func retained(mib float64) found { return found{"python-retained", mib, 7, "cache", false} }

func TestPythonRetained(t *testing.T) {
	cache := func(mib ...curve) rt.Job { return heapOf(at(7, rt.Sum(mib...), inCache)) }
	beside := func(other curve, mib float64) rt.Job { return heapOf(at(2, other), at(7, grows(mib), inCache)) }
	lasting := func(seconds, mib float64) rt.Job {
		job := heapOf(at(2, level(10000)), at(7, rt.Rise(mib, 0, seconds), inCache))
		job.Times = rt.Every(seconds/64, seconds)
		return job
	}
	teeth := func(time float64) float64 { return 50 * math.Mod(time, 5) }
	hostCases{
		"under 32 MiB": {cache(grows(31)), nothing},
		"over 32 MiB":  {cache(grows(33)), finds(retained(33))},
		// The job's level is 2000 MiB and half of the growth.
		"under 5% of the level":           {beside(level(2000), 102), nothing},
		"over 5% of the level":            {beside(level(2000), 103), finds(retained(103))},
		"a small share, for under 5 min":  {lasting(299, 33), nothing},
		"a small share, for over 5 min":   {lasting(301, 33), finds(retained(33))},
		"under 32 MiB, for over 5 min":    {lasting(301, 31), nothing},
		"a run of under 2 s":              {lasting(1.9, 900), nothing},
		"a run of over 2 s":               {lasting(2.1, 900), finds(retained(900))},
		"under a tenth in the last third": {cache(rt.Rise(182, 0, 16), rt.Rise(18, 16, 24)), aNote},
		"over a tenth in the last third":  {cache(rt.Rise(178, 0, 16), rt.Rise(22, 16, 24)), finds(retained(200))},
		"two loads":                       {cache(loads(20, 5), loads(20, 20)), nothing},
		"three loads":                     {cache(loads(20, 5), loads(20, 12), loads(20, 20)), finds(retained(60))},
		"a saw-tooth":                     {cache(teeth), nothing},
		"beside another line's saw-tooth": {beside(func(time float64) float64 { return 20 * math.Mod(time, 0.5) }, 33), finds(retained(33))},
		"freed at teardown":               {cache(rt.Rise(40, 0, 22), loads(-40, 22.25)), finds(retained(40))},
		"while a library is imported":     {heapOf(rt.Block{Site: rt.Site{Line: 7, Import: "torch"}, MiB: grows(500)}), nothing},
		"two lines that add up":           {heapOf(at(6, grows(15), inCache), at(7, grows(20), inCache)), finds(retained(35))},
		"lines too small to judge alone": {
			heapOf(at(3, grows(6.5), inCache), at(4, grows(6.5), inCache), at(5, grows(6.5), inCache), at(6, grows(6.5), inCache), at(7, grows(7), inCache)),
			finds(retained(33)),
		},
		"all but 31 MiB is handed over": {beside(rt.Sum(level(100), grows(-100)), 131), nothing},
		"all but 33 MiB is handed over": {beside(rt.Sum(level(100), grows(-100)), 133), finds(retained(33))},
		"without a census":              {heapOf(at(7, grows(33))), finds(found{"python-retained", 33, 7, "", true})},
		"small objects that were not sampled": {
			jobOf(rt.Process{ArenaUse: 0.75, Blocks: []rt.Block{{Kind: record.Arena, Site: rt.Site{Line: 3}, MiB: grows(100)}}}),
			finds(found{"python-retained", 75, 3, "", true}),
		},
	}.check(t)
}

func TestNativeRetained(t *testing.T) {
	unreached := func(share float64) rt.Held { return rt.Held{Share: share, Reach: record.Unreached} }
	codec := func(p rt.Process, mib float64, held ...rt.Held) rt.Job {
		p.Blocks = []rt.Block{{Site: rt.Site{Line: 7, Library: "/lib/libcodec.so"}, MiB: grows(mib), Held: held}}
		return jobOf(p)
	}
	native := func(mib float64, isGuess bool) found { return found{"native-retained", mib, 7, "libcodec.so", isGuess} }
	var python rt.Process
	hostCases{
		"under 32 MiB":                    {codec(python, 31, unreached(1)), nothing},
		"over 32 MiB":                     {codec(python, 33, unreached(1)), finds(native(33, false))},
		"under 32 MiB, beside Python's":   {codec(python, 100, rt.Global("cache", 0.69), unreached(0.31)), finds(retained(69))},
		"over 32 MiB, beside Python's":    {codec(python, 100, rt.Global("cache", 0.67), unreached(0.33)), finds(retained(67), native(33, false))},
		"over 32 MiB only with Python's":  {codec(python, 40, rt.Global("cache", 0.4), unreached(0.6)), finds(native(24, false))},
		"without a census":                {codec(python, 33), finds(native(33, true))},
		"with a census of Python alone":   {codec(rt.Process{CensusStatus: record.PythonOnly}, 33, unreached(1)), finds(native(33, true))},
		"in a program that is not Python": {codec(rt.Process{Program: "encoder"}, 33), finds(native(33, false))},
		"an object that native code refers to": {
			codec(python, 33, rt.Held{Share: 1, Reach: record.External, Path: []record.Link{{Type: "Frame"}}}),
			finds(found{"native-retained", 33, 7, "Frame", false}),
		},
	}.check(t)
}

func TestGCCycles(t *testing.T) {
	dead := func(share float64) rt.Held {
		return rt.Held{Share: share, Reach: record.Garbage, Path: []record.Link{{Type: "Trainer", Closer: 2, ClosingEdge: "owner"}, {Edge: "loop", Type: "Loop"}}}
	}
	garbage := func(mib float64) found { return found{"gc-cycles", mib, 7, "Trainer.loop -> Loop.owner", false} }
	hostCases{
		"level, under 32 MiB":             {heapOf(at(7, level(31), dead(1))), nothing},
		"level, over 32 MiB":              {heapOf(at(7, level(33), dead(1))), finds(garbage(33))},
		"under 5% of the level":           {heapOf(at(2, level(1901)), at(7, level(99), dead(1))), nothing},
		"over 5% of the level":            {heapOf(at(2, level(1899)), at(7, level(101), dead(1))), finds(garbage(101))},
		"collected in the first half":     {heapOf(at(7, rt.Pulse(50, 0, 11.5), dead(1))), nothing},
		"collected in the second half":    {heapOf(at(7, rt.Pulse(50, 0, 12.5), dead(1))), finds(garbage(50))},
		"one line is split, not repeated": {heapOf(at(7, grows(100), dead(0.4), rt.Global("cache", 0.6))), finds(retained(60), garbage(40))},
	}.check(t)
}

func TestKeptByCells(t *testing.T) {
	// The third cell runs for some seconds, and its line 1 sets data.
	cells := func(seconds float64, p rt.Process) rt.Job {
		return rt.Job{Processes: []rt.Process{p}, Cells: []record.Cell{
			{ID: 1, Number: 1, From: 1, To: 3}, {ID: 2, Number: 2, From: 5, To: 7},
			{ID: 3, Number: 3, From: 9, To: 9 + seconds, Results: []record.Result{{Name: "data", First: 1, Last: 1}}},
		}}
	}
	in := func(cell, line int, mib curve, held rt.Held) rt.Block {
		return rt.Block{Site: rt.Site{Cell: cell, Line: line}, MiB: mib, Held: []rt.Held{held}}
	}
	once := func(mib float64, held rt.Held) rt.Job { return cells(2, holding(in(1, 7, loads(mib, 2), held))) }
	loop := func(seconds float64, line int, held rt.Held) rt.Job {
		return cells(seconds, holding(in(3, line, rt.Rise(100, 9, 9+seconds), held)))
	}
	runs := []rt.Block{in(1, 7, loads(20, 2), inCache), in(2, 7, loads(20, 6), inCache), in(3, 7, loads(20, 10), inCache)}
	traceback := rt.Held{Share: 1, Reach: record.Rooted, Path: []record.Link{
		{Kind: record.ModuleLink, Label: "sys"}, {Edge: "last_traceback", Type: "traceback"}, {Edge: "tb_frame", Type: "frame"}, {Edge: "x", Type: "list"},
	}}
	hostCases{
		"an output under 32 MiB":          {once(31, rt.Global("_1", 1)), nothing},
		"an output over 32 MiB":           {once(33, rt.Global("_1", 1)), finds(found{"python-retained", 33, 7, "Out[1]", false})},
		"a traceback under 32 MiB":        {once(31, traceback), nothing},
		"a traceback over 32 MiB":         {once(33, traceback), finds(found{"python-retained", 33, 7, "traceback", false})},
		"one load into a variable":        {once(500, inCache), nothing},
		"a line that is run twice":        {cells(2, holding(runs[:2]...)), nothing},
		"a line that is run three times":  {cells(2, holding(runs...)), finds(retained(60))},
		"a loop of under 2 s":             {loop(1.75, 7, inCache), nothing},
		"a loop of over 2 s":              {loop(2.25, 7, inCache), finds(retained(100))},
		"a slow load that sets a result":  {loop(8, 1, rt.Global("data", 1)), nothing},
		"standing slack under 64 MiB":     {cells(2, rt.Process{Slack: level(63)}), nothing},
		"standing slack over 64 MiB":      {cells(2, rt.Process{Slack: level(65)}), aNote},
		"slack that grows through a cell": {cells(8, rt.Process{Slack: rt.Rise(40, 9, 17)}), finds(found{"allocator-slack", 40, 0, "glibc", false})},
	}.check(t)
}
