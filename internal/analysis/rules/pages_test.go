package rules_test

import (
	"strings"
	"testing"

	"whymem/internal/analysis/diagnose"
	"whymem/internal/record"
	rt "whymem/internal/record/recordtest"
)

func files(kind record.FileKind, count int, mib curve) rt.Job {
	file := rt.File{Kind: kind, Site: rt.Site{Line: 4}, Path: "/data/part-0", Pattern: "/data/part-*", Count: count, MiB: mib}
	return rt.Job{Processes: []rt.Process{{}}, Files: []rt.File{file}}
}

func TestFileCache(t *testing.T) {
	cached := func(mib float64, holder string) outcome { return finds(found{"file-cache", mib, 4, holder, false}) }
	hostCases{
		"under 32 MiB":           {files(record.DataFile, 1, grows(31)), nothing},
		"over 32 MiB":            {files(record.DataFile, 1, grows(33)), cached(33, "/data/part-0")},
		"a series of files":      {files(record.DataFile, 9, grows(33)), cached(33, "/data/part-*")},
		"read over four samples": {files(record.DataFile, 1, rt.Rise(100, 2, 3)), nothing},
		"read over five samples": {files(record.DataFile, 1, rt.Rise(100, 2, 3.25)), cached(100, "/data/part-0")},
		"the code of a library":  {files(record.LibraryFile, 1, grows(500)), nothing},
	}.check(t)
}

func TestSharedMemory(t *testing.T) {
	hostCases{
		"under 32 MiB":          {files(record.SharedFile, 9, grows(31)), nothing},
		"over 32 MiB":           {files(record.SharedFile, 9, grows(33)), finds(found{"shared-memory", 33, 4, "/data/part-*", false})},
		"stopped, under 32 MiB": {files(record.SharedFile, 9, stops(31)), nothing},
		"stopped, over 32 MiB":  {files(record.SharedFile, 9, stops(33)), aNote},
		"large and level":       {files(record.SharedFile, 9, level(900)), nothing},
	}.check(t)
}

func TestForkCopyOnWrite(t *testing.T) {
	twoWorkers := func(each curve, blames ...rt.Blame) rt.Job {
		worker := rt.Process{StartedBy: 5, Inherited: level(400), Copied: each, Blames: blames}
		return jobOf(holding(at(2, level(400))), worker, worker)
	}
	copied := func(mib float64, line int) outcome { return finds(found{"fork-cow", mib, line, "2 processes", false}) }
	data := rt.Blame{Blame: record.Blame{Topic: record.CopiedPages}, Line: 2}
	imports := rt.Blame{Blame: data.Blame, Line: 1, Import: "torch"}
	hostCases{
		"under 32 MiB in all":             {twoWorkers(grows(15.5), data), nothing},
		"over 32 MiB in all":              {twoWorkers(grows(16.5), data), copied(33, 2)},
		"with no blame, the fork's line":  {twoWorkers(grows(16.5)), copied(33, 5)},
		"stopped, under 32 MiB a worker":  {twoWorkers(stops(31), data), nothing},
		"stopped, over 32 MiB a worker":   {twoWorkers(stops(33), data), copied(66, 2)},
		"imports, all the while":          {twoWorkers(grows(100), imports), copied(200, 1)},
		"copied over four samples, early": {twoWorkers(rt.Rise(100, 2, 3), data), nothing},
		"copied over five samples, early": {twoWorkers(rt.Rise(100, 2, 3.25), data), copied(200, 2)},
	}.check(t)
}

func TestCopiesOfImports(t *testing.T) {
	imports := rt.Blame{Blame: record.Blame{Topic: record.CopiedPages}, Line: 1, Import: "torch"}
	for want, each := range map[string]curve{"fork-cow": grows(100), "spike": rt.Rise(100, 22, 23.5)} {
		worker := rt.Process{StartedBy: 5, Inherited: level(400), Copied: each, Blames: []rt.Blame{imports}}
		findings := diagnose.Diagnose(jobOf(holding(at(2, level(400))), worker, worker).Record(), diagnose.Liveness{}).Findings
		if len(findings) != 1 || findings[0].Cause != want || !strings.HasPrefix(findings[0].Remedies[0].Text, "call gc.freeze()") {
			t.Errorf("got %+v, want %s with gc.freeze() first", findings, want)
		}
	}
}
