package collect

import (
	"io"
	"math"
	"slices"
	"testing"
	"time"

	"whymem/internal/capture/probeipc"
	"whymem/internal/record"
	"whymem/internal/sys/clock"
	"whymem/internal/sys/procfs"
	"whymem/internal/units"
)

// fakeTime moves only when a test moves it. Each reading of the CPU clock adds cpuStep.
type fakeTime struct{ wall, cpu, cpuStep time.Duration }

// newIdleCollector has an empty /proc, and so no processes.
func newIdleCollector(t *testing.T) (*Collector, *fakeTime) {
	f, proc := &fakeTime{}, procfs.New(t.TempDir())
	t.Cleanup(proc.Close)
	return New(Options{Proc: proc, Out: record.NewWriter(io.Discard), Clock: clock.Clock{
		Now:       func() time.Time { return time.Unix(0, 0).Add(f.wall) },
		Sleep:     func(length time.Duration) { f.wall += length },
		ThreadCPU: func() time.Duration { f.cpu += f.cpuStep; return f.cpu },
	}}), f
}

func TestTicksSlowDownWithAgeAndQuiet(t *testing.T) {
	for _, test := range []struct {
		now, lastActivity float64
		wantMilliseconds  int64
	}{{2, 0, 100}, {2.1, 0, 200}, {10, 8, 100}, {10, 7.9, 200}, {75, 75, 500}, {150, 0, 1000}, {9000, 0, 1000}} {
		c, f := newIdleCollector(t)
		f.wall, c.calm.lastPeakAt = clock.Seconds(test.now), test.lastActivity
		if got := need(c.Tick()); got.Milliseconds() != test.wantMilliseconds {
			t.Errorf("%+v: waits %v", test, got)
		}
	}
}

func TestACostlyReadWaitsUntilItFitsTheCPUShare(t *testing.T) {
	// A read of 30 ms fits 3% of a core after 1 s, 1.5% after 2 s, and 0.5% after 6 s.
	for _, test := range []struct {
		now, sinceRead float64
		wantRead       bool
	}{{20, 0.99, false}, {20, 1.01, true}, {60, 1.99, false}, {60, 2.01, true}, {600, 5.99, false}, {600, 6.01, true}} {
		c, f := newIdleCollector(t)
		f.wall, c.lastLook, c.tickCost = clock.Seconds(test.now), test.now-test.sinceRead, 30*time.Millisecond
		need(c.Tick())
		if didRead := c.journal.lastRead == test.now; didRead != test.wantRead {
			t.Errorf("%+v: read is %v", test, didRead)
		}
	}
}

func TestAStillJobIsReadWholeOnlyForItsSamples(t *testing.T) {
	for _, test := range []struct {
		now, calmFor, sinceRead float64
		movedMiB                int64
		wantStill               bool
	}{
		{10, 3, 0.8, 9, true}, {10, 3, 0.8, -9, true}, {10, 3, 0.8, 11, false}, {10, 3, 0.8, -11, false}, {10, 3, 1, 0, false},
		{600, 3, 1.9, 0, true}, {600, 3, 2.1, 0, false}, {9000, 3, 2.9, 0, true}, {9000, 3, 3.1, 0, false},
		{20, 10, 1.9, 0, true}, {20, 10, 2.1, 0, false}, {100, 90, 2.9, 0, true}, {100, 90, 3.1, 0, false},
	} {
		c, _ := newIdleCollector(t)
		p := c.tree.Add(c.Proc.Process(1), procfs.Stat{Resident: 1000 * units.MiB}, nil)
		c.heap.Sync()
		p.StatAtStatus.Resident = p.Stat.Resident - test.movedMiB*units.MiB
		c.tree.Now, c.journal.lastRead, c.calm.lastPeakAt = test.now, test.now-test.sinceRead, test.now-test.calmFor
		if got := c.isStill(); got != test.wantStill {
			t.Errorf("%+v: still is %v", test, got)
		}
		if c.tree.Changed = test.now; c.isStill() {
			t.Errorf("%+v: still, though a process has come or gone", test)
		}
	}
}

func TestASmallMoveBelowThePeakWaitsUnlessDetailIsNeeded(t *testing.T) {
	for _, test := range []struct {
		movedMiB, highestMiB int64
		isDense, wantStill   bool
	}{{31, 1000, false, true}, {-31, 1100, false, true}, {32, 1000, false, false}, {31, 999, false, false}, {31, 1000, true, false}} {
		c, _ := newIdleCollector(t)
		p := c.tree.Add(c.Proc.Process(1), procfs.Stat{Resident: 1000 * units.MiB}, nil)
		c.heap.Sync()
		p.StatAtStatus.Resident = p.Stat.Resident - test.movedMiB*units.MiB
		c.tree.Now, c.journal.lastRead, c.calm.highest, c.IsDense = 10, 9.5, test.highestMiB*units.MiB, test.isDense
		if got := c.isStill(); got != test.wantStill {
			t.Errorf("%+v: still is %v", test, got)
		}
	}
}

func TestAForkThatCopiesIsNotStill(t *testing.T) {
	for copiedMiB, wantStill := range map[int64]bool{8: true, 100: false} {
		c, _ := newIdleCollector(t)
		parent := c.tree.Add(c.Proc.Process(1), procfs.Stat{}, nil)
		fork := c.tree.Add(c.Proc.Process(2), procfs.Stat{Faults: copiedMiB * units.MiB / procfs.PageSize}, parent)
		fork.Inherited = units.GiB
		c.heap.Sync()
		c.tree.Now, c.journal.lastRead = 10, 9.8
		if got := c.isStill(); got != wantStill {
			t.Errorf("still is %v after page faults for %d MiB", got, copiedMiB)
		}
	}
}

func TestAJumpAfterAStillTimeIsDatedToOneTick(t *testing.T) {
	for _, test := range []struct {
		now, lastLook float64
		movedMiB      int64
		wantSampleAt  float64
	}{{10, 9.8, 32, 9.8}, {10, 9.8, -32, 9.8}, {10, 9.8, 31, 8}, {10, 8, 32, 8}, {600, 599, 32, 8}} {
		c, _ := newIdleCollector(t)
		p := c.tree.Add(c.Proc.Process(1), procfs.Stat{Resident: 1000 * units.MiB}, nil)
		c.heap.Sync()
		p.StatAtStatus.Resident = p.Stat.Resident - test.movedMiB*units.MiB
		c.tree.Now, c.journal.lastRead, c.journal.lastSample = test.now, 8, 8
		if c.endStillness(test.lastLook); c.journal.lastSample != test.wantSampleAt {
			t.Errorf("%+v: the last sample is of %v s", test, c.journal.lastSample)
		}
	}
}

func TestOnlyARunningImportIsReadLessOften(t *testing.T) {
	const now = time.Hour
	for name, test := range map[string]struct {
		sampledAgo            time.Duration
		importedMiB, otherMiB int64
		sinceRead             float64
		wantWait              bool
	}{
		"it runs":               {5 * time.Millisecond, 20, 1, 0.2, true},
		"at the third tick":     {5 * time.Millisecond, 20, 0, 0.3, false},
		"it is over":            {20 * time.Millisecond, 20, 0, 0.1, false},
		"it has added much":     {5 * time.Millisecond, 32, 0, 0.1, false},
		"another process moved": {5 * time.Millisecond, 20, 2, 0.1, false},
		"its clock is not ours": {-time.Minute, 20, 0, 0.1, false},
	} {
		c, _ := newIdleCollector(t)
		importer := c.tree.Add(c.Proc.Process(1), procfs.Stat{Resident: test.importedMiB * units.MiB}, nil)
		importer.Table = &probeipc.Table{Header: probeipc.Header{ImportingAt: int64(now - test.sampledAgo)}}
		c.tree.Add(c.Proc.Process(2), procfs.Stat{Resident: test.otherMiB * units.MiB}, nil)
		c.heap.Sync()
		c.tree.Now, c.journal.lastRead = 1, 1-test.sinceRead
		if got := c.isAmidImports(now); got != test.wantWait {
			t.Errorf("%s: the reading waits: %v", name, got)
		}
	}
}

func TestOnlyAStepInThePeakEndsTheCalm(t *testing.T) {
	for _, test := range []struct {
		risesMiB          []int64
		isDense, wantCalm bool
	}{{[]int64{3, 3}, false, true}, {[]int64{3, 3, 3}, false, false}, {[]int64{1}, true, false}, {[]int64{-50, 50}, true, true}} {
		c, _ := newIdleCollector(t)
		level := int64(units.GiB)
		c.noteLevel(level)
		c.tree.Now, c.IsDense, c.heap.Headroom = 10, test.isDense, units.GiB
		for _, rise := range test.risesMiB {
			level += rise * units.MiB
			c.noteLevel(level)
		}
		if got := c.isCalm(); got != test.wantCalm {
			t.Errorf("%+v: calm is %v", test, got)
		}
	}
}

func TestOnlyANewForkOfACalmJobIsSampledSparselyThroughItsWarmUp(t *testing.T) {
	for _, test := range []struct {
		lastPeakAt, born float64
		isFork, isDense  bool
		want             uint32
	}{
		{50, 95, true, false, 32}, {50, 89, true, false, 8}, {96, 95, true, false, 8}, {50, 95, false, false, 8},
		{99, 99.5, true, false, 0}, {50, 95, true, true, 0},
	} {
		c, _ := newIdleCollector(t)
		c.tree.Now = test.born
		c.tree.Add(c.Proc.Process(1), procfs.Stat{Forked: test.isFork}, nil)
		c.heap.Sync()
		c.tree.Now, c.calm.lastPeakAt, c.IsDense = 100, test.lastPeakAt, test.isDense
		if got := c.sparseSamplesFor(c.heap.Processes[0]); got != test.want {
			t.Errorf("%+v: %d sparse samples", test, got)
		}
	}
}

func TestOneSlowReadDoesNotOpenAGap(t *testing.T) {
	c, f := newIdleCollector(t)
	f.cpuStep, c.tickCost = time.Second, time.Millisecond
	c.read()
	if want := 1250 * time.Microsecond; c.tickCost != want {
		t.Errorf("a read is taken to cost %v, want %v", c.tickCost, want)
	}
}

func TestSurveysStayInTheirCPUShare(t *testing.T) {
	// In 1,000 s the budget earns 4 s, and the reserve of an urgent task 0.8 s. They start with 25 ms and 250 ms.
	for name, test := range map[string]struct {
		drift            int64
		cost             time.Duration
		grows, isUrgent  bool
		isCalm           bool
		wantRuns, within float64
	}{
		"too little drift":        {drift: 2*units.MiB - 1, cost: time.Millisecond},
		"cheap":                   {drift: 2 * units.MiB, cost: time.Millisecond, wantRuns: 1000},
		"costly":                  {drift: units.GiB, cost: 40 * time.Millisecond, wantRuns: 101, within: 1},
		"calm":                    {drift: units.GiB, cost: 40 * time.Millisecond, isCalm: true, wantRuns: 14, within: 1},
		"growth costs a tenth":    {drift: units.GiB, cost: 50 * time.Millisecond, grows: true, wantRuns: 805, within: 2},
		"the discount is bounded": {drift: units.GiB, cost: 145 * time.Millisecond, grows: true, wantRuns: 41, within: 1},
		"urgent":                  {drift: units.GiB, cost: 40 * time.Millisecond, isUrgent: true, wantRuns: 127, within: 2},
	} {
		t.Run(name, func(t *testing.T) {
			c, f := newIdleCollector(t)
			c.tree.Add(c.Proc.Process(1), procfs.Stat{}, nil)
			c.heap.Sync()
			c.heap.Headroom = units.GiB
			runs := 0.0
			for i := range c.tasks {
				c.tasks[i] = task{drift: func(*process) int64 { return 0 }}
			}
			c.tasks[0] = task{
				drift:    func(*process) int64 { return test.drift },
				isUrgent: func(*process) bool { return test.isUrgent },
				run:      func(*process) bool { runs++; f.cpu += test.cost; return test.grows },
			}
			for c.tree.Now = 1; c.tree.Now <= 1000; c.tree.Now++ {
				if !test.isCalm {
					c.calm.lastPeakAt = c.tree.Now
				}
				c.survey()
			}
			if math.Abs(runs-test.wantRuns) > test.within {
				t.Errorf("%v surveys, want %v", runs, test.wantRuns)
			}
		})
	}
}

func TestAQuietJobSavesABoundedBudget(t *testing.T) {
	for now, want := range map[float64]time.Duration{50: 200 * time.Millisecond, 3600: 250 * time.Millisecond} {
		var b budget
		b.earn(now, surveyShare)
		if b.balance != want {
			t.Errorf("%v after %v s, want %v", b.balance, now, want)
		}
	}
}

func TestCostlyGPUReadingsAreMadeLessOften(t *testing.T) {
	got := []time.Duration{gpuPause(time.Second, time.Millisecond), gpuPause(time.Hour, time.Microsecond), gpuPause(time.Hour, 10*time.Millisecond)}
	if want := []time.Duration{shortestTick, longestGPUPause, 5 * time.Second}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
