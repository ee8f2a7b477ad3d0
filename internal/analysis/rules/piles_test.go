package rules_test

import (
	"testing"

	"whymem/internal/record"
	rt "whymem/internal/record/recordtest"
)

func TestThreadLeak(t *testing.T) {
	threads := func(count curve, others ...rt.Block) rt.Job {
		return heapOf(append(others, rt.Block{Kind: record.ThreadStack, Site: rt.Site{Line: 5}, Count: count})...)
	}
	theirs := func(mib float64) rt.Block {
		return rt.Block{Site: rt.Site{Line: 7}, Thread: 5, MiB: grows(mib), Held: []rt.Held{inCache}}
	}
	inArguments := rt.Held{Share: 0.6, Reach: record.Rooted, Path: []record.Link{{Type: "Thread"}, {Edge: "_args", Type: "tuple"}}}
	inDeadArguments := inArguments
	inDeadArguments.Reach = record.Garbage
	leak := func(mib float64, holder string) found { return found{"thread-leak", mib, 5, holder, false} }
	hostCases{
		"under 32 MiB":              {threads(grows(10), theirs(31)), nothing},
		"over 32 MiB":               {threads(grows(10), theirs(33)), finds(leak(33, "10 threads"))},
		"two more threads":          {threads(grows(2.5), theirs(33)), finds(retained(33))},
		"three more threads":        {threads(grows(3.5), theirs(33)), finds(leak(33, "3 threads"))},
		"a pool that has filled":    {threads(stops(10), theirs(33)), finds(retained(33))},
		"under 50 that hold little": {threads(grows(49)), nothing},
		"over 50 that hold little":  {threads(grows(51)), aNote},
		"what a census finds in them is theirs, and only theirs": {
			threads(grows(10), at(7, grows(100), inArguments, rt.Global("cache", 0.4))), finds(leak(60, "10 threads"), retained(40)),
		},
		"garbage of theirs is counted once": {
			threads(grows(10), at(7, grows(100), inDeadArguments, rt.Global("cache", 0.4))), finds(leak(60, "10 threads"), retained(40)),
		},
	}.check(t)
}

func TestProcessLeak(t *testing.T) {
	// They start at even times within the first 21 s.
	children := func(count int, mib, lifetime float64) rt.Job {
		job := jobOf(rt.Process{})
		for i := 1; i <= count; i++ {
			start := 21 * float64(i) / float64(count)
			job.Processes = append(job.Processes, rt.Process{StartedBy: 5, From: start, To: start + lifetime, Blocks: []rt.Block{at(7, level(mib))}})
		}
		return job
	}
	const forEver = 100
	hostCases{
		"under 32 MiB":              {children(3, 10, forEver), nothing},
		"over 32 MiB":               {children(3, 11, forEver), finds(found{"process-leak", 33, 5, "3 processes", false})},
		"two children":              {children(2, 30, forEver), nothing},
		"children that end":         {children(7, 50, 2), nothing},
		"under 50 that hold little": {children(49, 0.1, forEver), nothing},
		"over 50 that hold little":  {children(51, 0.1, forEver), aNote},
	}.check(t)
}

func TestRecycling(t *testing.T) {
	// Each lives for 4 s, and is then replaced.
	recycled := func(mib float64) rt.Job {
		job := jobOf(rt.Process{})
		for start := 0.0; start < 24; start += 4 {
			job.Processes = append(job.Processes, rt.Process{StartedBy: 5, From: start, To: start + 4, Blocks: []rt.Block{at(7, rt.Rise(mib, 0, 3.75))}})
		}
		return job
	}
	hostCases{
		"under 32 MiB in each life": {recycled(31), nothing},
		"over 32 MiB in each life":  {recycled(33), aNote},
		"a worker that is never replaced": {
			jobOf(rt.Process{}, rt.Process{StartedBy: 5, Blocks: []rt.Block{at(7, grows(33), inCache)}}), finds(retained(33)),
		},
	}.check(t)
}
