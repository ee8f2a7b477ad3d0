package ledger_test

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"whymem/internal/analysis/ledger"
	"whymem/internal/record"
	rt "whymem/internal/record/recordtest"
	"whymem/internal/units"
)

var level = rt.Level

// inMiB rounds away the errors of floating point.
func inMiB(bytes float64) float64 { return math.Round(bytes/units.MiB*1000) / 1000 }

func checkSeries(t *testing.T, what string, series ledger.Series, wantMiB ...float64) {
	t.Helper()
	if !slices.EqualFunc(series, wantMiB, func(bytes, mib float64) bool { return inMiB(bytes) == mib }) {
		t.Errorf("%s is %.0f bytes, want %v MiB", what, series, wantMiB)
	}
}

// accounts has MiB by "kind:line name".
type accounts map[string]float64

func accountsAt(l *ledger.Ledger, at int) accounts {
	found := accounts{}
	for _, account := range l.Accounts {
		if mib := inMiB(account.Bytes[at]); mib != 0 {
			name := strings.TrimSuffix(fmt.Sprintf("%s:%d", account.Kind, account.Site.Line), ":0")
			found[strings.TrimSpace(name+" "+account.Name)] += mib
		}
	}
	return found
}

func block(kind record.Kind, line int, mib float64) rt.Block {
	return rt.Block{Kind: kind, Site: rt.Site{Line: line}, MiB: level(mib)}
}

func live(line int, mib float64) rt.Block { return block(record.Malloc, line, mib) }

func blocks(list ...rt.Block) []rt.Block { return list }

// build samples a job at 0, 1, 2 and 3 s.
func build(job rt.Job) *ledger.Ledger {
	job.Times = rt.Every(1, 3)
	return ledger.Build(job.Record())
}

func checkAccounts(t *testing.T, l *ledger.Ledger, at int, total float64, want accounts) {
	t.Helper()
	if got := accountsAt(l, at); !maps.Equal(got, want) || inMiB(l.Total[at]) != total {
		t.Errorf("got %v of %v MiB, want %v of %v", got, inMiB(l.Total[at]), want, total)
	}
}

func TestAProcessIsSplitIntoAccounts(t *testing.T) {
	const unsampled = "live " + ledger.UnsampledObjects
	arenas := block(record.Arena, 3, 100)
	for name, c := range map[string]struct {
		process rt.Process
		total   float64
		want    accounts
	}{
		"each kind of source": {
			rt.Process{Tables: level(1), Blocks: blocks(
				live(7, 60), block(record.Mapped, 8, 30), block(record.ThreadStack, 9, 8),
				rt.Block{Site: rt.Site{Line: 1, Import: "numpy"}, MiB: level(20)},
				rt.Block{Kind: record.Static, Site: rt.Site{Line: 1, Library: "libm.so"}, MiB: level(2)},
			)},
			121, accounts{"live:7": 60, "live:8 mapped": 30, "thread-stacks:9": 8, "imported:1": 20, "library-data:1 libm.so": 2, "page-tables": 1},
		},
		"what is not live is heap slack": {
			rt.Process{Blocks: blocks(live(7, 60)), Slack: level(40)}, 100, accounts{"live:7": 60, "heap-slack glibc": 40},
		},
		"slack has its allocator's name": {rt.Process{Allocator: "jemalloc", Slack: level(40)}, 40, accounts{"heap-slack jemalloc": 40}},
		"what cannot be the allocator's is unexplained": {
			rt.Process{Blocks: blocks(live(7, 60)), Slack: level(30), Outside: level(10)},
			100, accounts{"live:7": 60, "heap-slack glibc": 30, "unexplained": 10},
		},
		"no more is unexplained than the samples leave": {
			rt.Process{Blocks: blocks(live(7, 60)), Slack: level(-30), Outside: level(40)}, 70, accounts{"live:7": 60, "unexplained": 10},
		},
		"without the probe, all is unexplained": {rt.Process{IsUnprobed: true, Slack: level(100)}, 100, accounts{"unexplained": 100}},
		"swapped memory still counts":           {rt.Process{Blocks: blocks(live(7, 100)), Swap: level(70)}, 100, accounts{"live:7": 100}},
		"samples above the kernel's total are scaled down": {
			rt.Process{Blocks: blocks(live(7, 150), live(8, 50)), Slack: level(-100)}, 100, accounts{"live:7": 75, "live:8": 25},
		},
		"arenas, by the sampled objects": {
			rt.Process{Blocks: blocks(arenas, block(record.Small, 7, 30))}, 100, accounts{"live:7": 30, "pymalloc-slack:3": 70},
		},
		"arenas with more in use than was sampled": {
			rt.Process{Blocks: blocks(arenas, block(record.Small, 7, 30)), ArenaUse: 0.8},
			100, accounts{"live:7": 30, unsampled: 50, "pymalloc-slack:3": 20},
		},
		"arenas with less in use than was sampled": {
			rt.Process{Blocks: blocks(arenas, block(record.Small, 7, 30), block(record.Small, 8, 10)), ArenaUse: 0.2},
			100, accounts{"live:7": 15, "live:8": 5, "pymalloc-slack:3": 80},
		},
		"small objects never exceed their arenas": {rt.Process{Blocks: blocks(arenas, block(record.Small, 7, 130))}, 100, accounts{"live:7": 100}},
		"arenas are scaled down too": {
			rt.Process{Blocks: blocks(arenas, block(record.Small, 7, 30)), ArenaUse: 0.8, Slack: level(-50)},
			50, accounts{"live:7": 15, unsampled: 25, "pymalloc-slack:3": 10},
		},
		"a fork adds its own blocks and its copies": {
			rt.Process{Inherited: level(500), Copied: level(40), Blocks: blocks(live(7, 10))}, 50, accounts{"live:7": 10, "fork-copies": 40},
		},
		"a fork's blocks in inherited heap are not copies as well": {
			rt.Process{Inherited: level(500), Copied: level(40), Blocks: blocks(live(7, 30)), Slack: level(-25)},
			45, accounts{"live:7": 30, "fork-copies": 15},
		},
	} {
		t.Run(name, func(t *testing.T) {
			checkAccounts(t, build(rt.Job{Processes: []rt.Process{c.process}}), 3, c.total, c.want)
		})
	}
}

func TestFilesCountOnce(t *testing.T) {
	file := func(kind record.FileKind, mib, summed float64) []rt.File {
		return []rt.File{{Kind: kind, Path: "/f", Site: rt.Site{Line: 4}, MiB: level(mib), Summed: level(summed)}}
	}
	two := func(p rt.Process) []rt.Process { return []rt.Process{p, p} }
	for name, c := range map[string]struct {
		job              rt.Job
		total, summedRSS float64
		want             accounts
	}{
		"mapped by two processes": {
			rt.Job{Processes: two(rt.Process{File: level(100)}), Files: file(record.DataFile, 100, 200)}, 100, 200, accounts{"data-files:4 /f": 100},
		},
		"pages that no survey has seen": {
			rt.Job{Processes: two(rt.Process{File: level(100)}), Files: file(record.LibraryFile, 70, 140)},
			100, 200, accounts{"libraries:4 /f": 70, "libraries " + ledger.UnsurveyedFiles: 30},
		},
		"shared memory, partly surveyed": {
			rt.Job{Processes: two(rt.Process{Shmem: level(100)}), Files: file(record.SharedFile, 60, 120)},
			100, 200, accounts{"shared:4 /f": 60, "shared " + ledger.UnsurveyedShared: 40},
		},
		"a tmpfs file that nobody maps is beside the mapped memory": {
			rt.Job{Processes: two(rt.Process{Shmem: level(10)}), Files: file(record.SharedFile, 60, 0)},
			70, 20, accounts{"shared:4 /f": 60, "shared " + ledger.UnsurveyedShared: 10},
		},
		"an old kernel counts shared memory as files": {
			rt.Job{Processes: two(rt.Process{File: level(60)}), Files: file(record.SharedFile, 60, 120)}, 60, 120, accounts{"shared:4 /f": 60},
		},
	} {
		t.Run(name, func(t *testing.T) {
			l := build(c.job)
			checkAccounts(t, l, 3, c.total, c.want)
			checkSeries(t, "summed RSS", l.SummedRSS[3:], c.summedRSS)
		})
	}
}

func TestAnAmountStandsUntilItChanges(t *testing.T) {
	r := rt.Job{
		Times:     rt.Every(1, 3),
		Processes: []rt.Process{{Blocks: []rt.Block{{Site: rt.Site{Line: 7}, MiB: rt.Pulse(50, 0, 3)}}}},
		Files:     []rt.File{{Kind: record.SharedFile, Path: "/f", MiB: rt.Pulse(20, 0, 3)}},
	}.Record()
	for _, at := range []int{1, 2} {
		r.Samples[at].Processes[0].Heap, r.Samples[at].Files = nil, nil
	}
	l := ledger.Build(r)
	checkSeries(t, "live", l.Sum(l.Select(ledger.Live)), 50, 50, 50, 0)
	checkSeries(t, "shared", l.Sum(l.Select(ledger.Shared)), 20, 20, 20, 0)
}

func TestCopiesBetweenReadingsFollowTheFaults(t *testing.T) {
	// Faults are in units of 256, which can copy 1 MiB.
	type sample struct{ faults, copied, copiedAt int64 }
	for name, c := range map[string]struct {
		samples []sample
		want    []float64
	}{
		"never read":                         {[]sample{{10, 0, 0}, {90, 0, 0}}, []float64{0, 0}},
		"before and between readings":        {[]sample{{10, 0, 0}, {40, 20, 40}, {50, 20, 40}, {80, 60, 80}}, []float64{5, 20, 30, 60}},
		"one reading is not extended":        {[]sample{{40, 20, 40}, {80, 20, 40}}, []float64{20, 20}},
		"two are, for as many faults again":  {[]sample{{60, 60, 60}, {100, 70, 100}, {140, 70, 100}, {900, 70, 100}}, []float64{60, 70, 80, 95}},
		"unless they are of the warm-up":     {[]sample{{32, 32, 32}, {36, 36, 36}, {80, 36, 36}}, []float64{32, 36, 36}},
		"which is over after two seconds":    {[]sample{{32, 32, 32}, {32, 32, 32}, {36, 36, 36}, {50, 36, 36}}, []float64{32, 32, 36, 50}},
		"by at most a page for each fault":   {[]sample{{20, 10, 20}, {30, 70, 30}, {40, 70, 30}}, []float64{10, 70, 80}},
		"to no more than what was inherited": {[]sample{{40, 40, 40}, {80, 80, 80}, {160, 80, 80}}, []float64{40, 80, 100}},
	} {
		r := rt.Job{Times: rt.Every(1, float64(len(c.samples)-1)), Processes: []rt.Process{{Inherited: level(100)}}}.Record()
		for i, s := range c.samples {
			usage := &r.Samples[i].Processes[0]
			usage.Faults, usage.Copied, usage.CopiedAt = 256*s.faults, s.copied*units.MiB, 256*s.copiedAt
		}
		checkSeries(t, name, ledger.Build(r).Total, c.want...)
	}
}

func TestAReplacedForkCopiesAsTheLastOneDid(t *testing.T) {
	// Faults are in units of 256, which can copy 1 MiB. The first fork is measured once, after 40 of them.
	for name, c := range map[string]struct {
		firstCopied, faults, copied, copiedAt int64
		line                                  int
		ownMiB, want                          float64
	}{
		"never read":                      {firstCopied: 30, faults: 50, line: 5, want: 30},
		"halfway":                         {firstCopied: 30, faults: 20, line: 5, want: 15},
		"read only at its start":          {firstCopied: 30, faults: 50, copied: 4, copiedAt: 5, line: 5, want: 30},
		"its own reading stands":          {firstCopied: 30, faults: 50, copied: 4, copiedAt: 50, line: 5, want: 4},
		"its faults went into new memory": {firstCopied: 30, faults: 50, ownMiB: 45, line: 5, want: 45 + 5},
		"no more than it inherited":       {firstCopied: 120, faults: 200, line: 5, want: 100},
		"from another line":               {firstCopied: 30, faults: 50, line: 6},
	} {
		r := rt.Job{Times: rt.Every(1, 2), Processes: []rt.Process{
			{}, {StartedBy: 5, To: 1, Inherited: level(100)}, {StartedBy: c.line, From: 2, Inherited: level(100), Slack: level(c.ownMiB)},
		}}.Record()
		first, next := &r.Samples[0].Processes[1], &r.Samples[2].Processes[1]
		first.Faults, first.Copied, first.CopiedAt = 256*40, c.firstCopied*units.MiB, 256*40
		next.Faults, next.Copied, next.CopiedAt = 256*c.faults, c.copied*units.MiB, 256*c.copiedAt
		checkSeries(t, name, ledger.Build(r).Total[2:], c.want)
	}
}

// The first fork copies 30 MiB, and is measured when it has let go of 60 MiB that its parent keeps.
func TestPagesThatAForkLetsGoOfAreNoCopies(t *testing.T) {
	r := rt.Job{Times: rt.Every(1, 2), Processes: []rt.Process{
		{}, {StartedBy: 5, To: 1, Inherited: level(100)}, {StartedBy: 5, From: 2, Inherited: level(100)},
	}}.Record()
	first, next := &r.Samples[0].Processes[1], &r.Samples[2].Processes[1]
	first.Anon, first.Faults, first.Copied, first.CopiedAt = 40*units.MiB, 256*90, 90*units.MiB, 256*90
	next.Faults = 256 * 90
	checkSeries(t, "the total", ledger.Build(r).Total, 30, 0, 30)
}

func TestTheLargestBurstCountsAndIsInNoAccount(t *testing.T) {
	l := build(rt.Job{Processes: []rt.Process{{Slack: level(10), Burst: rt.Pulse(30, 1, 3)}, {Slack: level(10), Burst: rt.Pulse(50, 2, 3)}}})
	checkSeries(t, "the burst", l.Burst, 0, 30, 50, 0)
	checkSeries(t, "the total", l.Total, 20, 20, 20, 20)
}

func TestProcessesAreGroupedByLineAndProgram(t *testing.T) {
	l := build(rt.Job{Processes: []rt.Process{
		{},
		{StartedBy: 5, To: 3, Blocks: blocks(live(7, 10))},
		{StartedBy: 5, From: 2, Blocks: blocks(live(7, 20))},
		{StartedBy: 5, From: 3, Program: "ffmpeg"},
		{StartedBy: 6, To: 1},
	}})
	var got []string
	for _, group := range l.Groups {
		got = append(got, fmt.Sprint(group.Origin.Line, " ", group.Command, " ", group.Count))
	}
	if want := []string{"0 python [1 1 1 1]", "5 python [1 1 2 1]", "6 python [1 0 0 0]", "5 ffmpeg [0 0 0 1]"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	checkSeries(t, "the workers' one account", l.Select(ledger.Live)[0].Bytes, 10, 10, 30, 20)
	checkSeries(t, "the second worker", l.Members[3].Own, 20, 20)
}

func TestThreadsAreCountedByTheLineThatStartedThem(t *testing.T) {
	pool := rt.Block{Kind: record.ThreadStack, Site: rt.Site{Line: 5}, Count: rt.Ramp(1, 1)}
	// A thread with no frame of the user's takes the line that started it.
	buffers := rt.Block{Site: rt.Site{Library: "libio.so"}, Thread: 5, MiB: level(10)}
	l := build(rt.Job{Processes: []rt.Process{{Blocks: blocks(pool, buffers)}, {To: 2, Blocks: blocks(pool)}}})
	if len(l.Threads) != 1 || l.Threads[0].Origin.Line != 5 || !slices.Equal(l.Threads[0].Count, ledger.Series{2, 4, 3, 4}) {
		t.Errorf("got %d kinds of thread, the first %+v", len(l.Threads), l.Threads[0])
	}
	checkAccounts(t, l, 3, 10, accounts{"live:5": 10})
}

func TestACensusSplitsAnAccount(t *testing.T) {
	kept := live(7, 100)
	kept.Held = []rt.Held{rt.Global("cache", 0.75), {Share: 0.25, Reach: record.Garbage}}
	r := rt.Job{Processes: []rt.Process{{Blocks: blocks(kept)}}}.Record()
	remnant := r.Censuses[0]
	remnant.Held = remnant.Held[1:]
	r.Censuses = append(r.Censuses, remnant)
	account := ledger.Build(r).Select(ledger.Live)[0]
	inCache := func(h ledger.Holding) bool { return h.Variable() == "cache" }
	if full, last := account.FullCensus().Share(inCache), account.LastCensus().Share(inCache); full != 0.75 || last != 0 {
		t.Errorf("the cache has %v of the full census and %v of the last, want 0.75 and 0", full, last)
	}
}

// buildLong adds so many samples that the ledger may have only 256 series: 128 accounts with a site, and 10 groups.
func buildLong(job rt.Job) *ledger.Ledger {
	job.Times = []float64{0}
	r := job.Record()
	for time := 1.0; time < 1<<15; time++ {
		r.Samples = append(r.Samples, record.Sample{Time: time})
	}
	return ledger.Build(r)
}

func TestTheSmallestAccountsAreFolded(t *testing.T) {
	var process rt.Process
	want := accounts{"live": 1 + 2 + 3, "shared " + ledger.OtherFiles: 0.5}
	for line := 1; line <= 131; line++ {
		process.Blocks = append(process.Blocks, live(line, float64(line)))
		if line > 3 {
			want[fmt.Sprint("live:", line)] = float64(line)
		}
	}
	l := buildLong(rt.Job{Processes: []rt.Process{process}, Files: []rt.File{{Kind: record.SharedFile, Path: "/f", MiB: level(0.5)}}})
	checkAccounts(t, l, 0, 131*132/2+0.5, want)
}

func TestTheSmallestGroupsAreFolded(t *testing.T) {
	var job rt.Job
	for line := 1; line <= 13; line++ {
		job.Processes = append(job.Processes, rt.Process{StartedBy: line, Slack: level(float64(line))})
	}
	l := buildLong(job)
	if others := l.Members[3].Group; len(l.Groups) != 11 || others.Command != ledger.OtherPrograms || others.Count[0] != 3 {
		t.Errorf("got %d groups, with %v of %q; want 11, with the 3 smallest in one", len(l.Groups), others.Count[0], others.Command)
	}
	checkSeries(t, "the total", l.Total[:1], 13*14/2)
}
