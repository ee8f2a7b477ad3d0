package rules_test

import (
	"math"
	"testing"

	"whymem/internal/analysis/diagnose"
	"whymem/internal/limit"
	"whymem/internal/record"
	rt "whymem/internal/record/recordtest"
	"whymem/internal/units"
)

func arenas(mib curve) rt.Block {
	return rt.Block{Kind: record.Arena, Site: rt.Site{Line: 3}, MiB: mib}
}

func TestSlackThatALeakPinsCountsForTheForecast(t *testing.T) {
	for line, want := range map[int]float64{7: 600, 8: 400} {
		job := jobOf(rt.Process{
			Slack: grows(200), Blocks: []rt.Block{at(7, grows(400), inCache), at(8, level(1))}, Interval: 1,
			Blames: []rt.Blame{{Blame: record.Blame{Time: 10, Topic: record.FreedBlocks}, Line: 9, PinnedAt: line}},
		})
		recording := job.Record()
		recording.Header.Limits = []limit.Limit{{Kind: limit.Given, Counts: limit.Unreclaimable, Bytes: 100 * units.GiB}}
		r := diagnose.Diagnose(recording, diagnose.Liveness{})
		if got := 600 * r.Forecast.BytesPerSecond / r.Host.BytesPerSecond; math.Abs(got-want) > 30 {
			t.Errorf("with pins from line %d, the forecast goes by %.0f MiB of 600, want %.0f", line, got, want)
		}
	}
}

func TestAnEarlierImportIsNotTheSiteOfSlack(t *testing.T) {
	freed := record.Blame{Time: 10, Topic: record.FreedBlocks}
	job := jobOf(
		rt.Process{Slack: grows(40), Interval: 1, Blames: []rt.Blame{{Blame: freed, Line: 1, Import: "torch"}}},
		rt.Process{Slack: grows(40), Interval: 1, Blames: []rt.Blame{{Blame: freed, Line: 9}}},
	)
	if sites := diagnose.Diagnose(job.Record(), diagnose.Liveness{}).Findings[0].Sites; len(sites) != 1 || sites[0].Line != 9 {
		t.Errorf("got %+v", sites)
	}
}

func TestAllocatorSlack(t *testing.T) {
	heap := func(slack curve, inThreadArenas float64, blocks ...rt.Block) rt.Job {
		freed := record.Blame{Time: 10, Topic: record.FreedBlocks, ThreadArenas: 8, InThreadArenas: inThreadArenas}
		return jobOf(rt.Process{Slack: slack, Blocks: blocks, Interval: 1, Blames: []rt.Blame{{Blame: freed, Line: 9}}})
	}
	slack := func(mib float64, holder string) found { return found{"allocator-slack", mib, 9, holder, false} }
	arrow := func(live float64) rt.Job {
		pool := rt.Block{Kind: record.Mapped, Site: rt.Site{Line: 7, Library: "/lib/libarrow.so"}, MiB: grows(200), Held: []rt.Held{inCache}}
		return jobOf(rt.Process{ArrowLive: live, Blocks: []rt.Block{pool}})
	}
	freed, leak := at(2, ramp(100, -1)), at(7, grows(400), inCache)
	hostCases{
		"heap, under 32 MiB":           {heap(grows(31), 0), nothing},
		"heap, over 32 MiB":            {heap(grows(33), 0), finds(slack(33, "main arena"))},
		"stopped, under 32 MiB":        {heap(stops(31), 0), nothing},
		"stopped, over 32 MiB":         {heap(stops(33), 0), aNote},
		"under half in thread arenas":  {heap(grows(33), 0.49), finds(slack(33, "main arena"))},
		"over half in thread arenas":   {heap(grows(33), 0.51), finds(slack(33, "8 thread arenas"))},
		"31 MiB more than was freed":   {heap(grows(24+31), 0, freed), nothing},
		"33 MiB more than was freed":   {heap(grows(24+33), 0, freed), finds(slack(33, "glibc"))},
		"another allocator is a guess": {jobOf(rt.Process{Allocator: "jemalloc", Slack: grows(33)}), finds(found{"allocator-slack", 33, 0, "jemalloc", true})},
		// 400 samples of 1 MiB have a standard error of 20 MiB.
		"under three standard errors": {heap(grows(59), 0, leak), finds(retained(400))},
		"over three standard errors":  {heap(grows(61), 0, leak), finds(retained(400), slack(61, "glibc"))},
		"pymalloc, under 32 MiB":      {heapOf(arenas(grows(31))), nothing},
		"pymalloc, over 32 MiB":       {heapOf(arenas(grows(33))), finds(found{"allocator-slack", 33, 3, "pymalloc", false})},
		"Arrow's pool, over 75% live": {arrow(152), finds(retained(200))},
		"Arrow's pool, under 75%":     {arrow(148), finds(retained(148), found{"allocator-slack", 52, 7, "Arrow", false})},
	}.check(t)
}

func TestSlackThatFollowsFromALeakRanksBelowIt(t *testing.T) {
	heap := func(slack float64, line int) rt.Job {
		freed := rt.Blame{Blame: record.Blame{Time: 10, Topic: record.FreedBlocks}, Line: line}
		return jobOf(rt.Process{Slack: grows(slack), Blocks: []rt.Block{at(7, grows(40), inCache)}, Interval: 1, Blames: []rt.Blame{freed}})
	}
	slack := func(mib float64, line int) found { return found{"allocator-slack", mib, line, "glibc", false} }
	hostCases{
		"from its line":           {heap(190, 7), finds(retained(40), slack(190, 7))},
		"over five times as much": {heap(210, 7), finds(slack(210, 7), retained(40))},
		"from another line":       {heap(190, 9), finds(slack(190, 9), retained(40))},
	}.check(t)
}

func TestStandingSlack(t *testing.T) {
	heap := func(live float64, slack curve) rt.Job {
		return jobOf(rt.Process{Slack: slack, Blocks: []rt.Block{at(2, level(live))}})
	}
	hostCases{
		"under 64 MiB":                    {heap(100, level(63)), nothing},
		"over 64 MiB":                     {heap(100, level(65)), aNote},
		"under a fifth of the job":        {heap(801, level(199)), nothing},
		"over a fifth of the job":         {heap(799, level(201)), aNote},
		"for under three quarters of it":  {heap(100, loads(200, 6.5)), nothing},
		"for over three quarters of it":   {heap(100, loads(200, 5.5)), aNote},
		"pymalloc's arenas, under 64 MiB": {heapOf(arenas(level(63))), nothing},
		"pymalloc's arenas, over 64 MiB":  {heapOf(arenas(level(65))), aNote},
	}.check(t)
}

func TestUnexplained(t *testing.T) {
	unexplained := finds(found{"unexplained", 33, 0, "server", false})
	hostCases{
		"under 32 MiB":          {jobOf(rt.Process{Program: "server", Outside: grows(31)}), nothing},
		"over 32 MiB":           {jobOf(rt.Process{Program: "server", Outside: grows(33)}), unexplained},
		"stopped, under 32 MiB": {jobOf(rt.Process{Outside: stops(31)}), nothing},
		"stopped, over 32 MiB":  {jobOf(rt.Process{Outside: stops(33)}), aNote},
		"a child with no probe": {jobOf(rt.Process{}, rt.Process{Program: "server", IsUnprobed: true, Slack: grows(33)}), unexplained},
	}.check(t)
}
