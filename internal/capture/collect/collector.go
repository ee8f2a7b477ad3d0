// Package collect watches a job and writes its recording. It decides what to read when: the cheap counters at
// every tick, and the costly surveys only when something has moved and the budget allows.
package collect

import (
	"os"
	"time"

	"whymem/internal/capture/probeipc"
	"whymem/internal/capture/remedy"
	"whymem/internal/limit"
	"whymem/internal/record"
	"whymem/internal/sys/cgroup"
	"whymem/internal/sys/clock"
	"whymem/internal/sys/procfs"
)

const (
	// Ticks are 100 ms apart at first, when a short job needs the detail, and a second apart from 150 s on.
	shortestTick = 100 * time.Millisecond
	longestTick  = time.Second
	ticksPerRun  = 150
	// A job that has neither set a peak nor dropped garbage for calmSeconds, far from its limit, needs half the detail.
	calmTick    = 2 * shortestTick
	calmSeconds = 2
	// A tree so large that ticks cost more than this share of a core is read less often. A short job needs every
	// sample that it can get, and may have more in its first seconds.
	tickShare      = 0.005
	earlyTickShare = 0.03
	earlySeconds   = 30
	// flushEvery keeps a killed recording under two seconds behind, even at the longest tick.
	flushEvery = 900 * time.Millisecond
)

// Options says what to watch.
type Options struct {
	Clock  clock.Clock
	Proc   *procfs.FS
	Cgroup *cgroup.Group // may be nil
	// Tables is nil when the job runs without the probe.
	Tables *probeipc.Listener
	Out    *record.Writer
	// IsHelper tells whymem's own children from the job's.
	IsHelper func(pid int) bool
	// MaxPause bounds each heap census; 0 means none.
	MaxPause time.Duration
	// GPUEnvironment is the one in which to look for NVML; nil means not to.
	GPUEnvironment []string
	// Remedies are those that the job runs under.
	Remedies remedy.Set
}

// Collector records one job. It is not safe for concurrent use, and measures its own cost by the clock of the
// calling thread, so its goroutine should be locked to one.
type Collector struct {
	Options
	started time.Time
	now     float64
	// stirredAt is when the job last set a peak or dropped garbage.
	stirredAt float64

	task     record.Task // of whymem itself
	tree     tree
	stacks   *stacks
	files    *files
	budget   budget
	reserves [taskCount]budget
	census   censusPlan
	journal  journal
	board    *probeipc.Board
	gpu      gpus
	visit    visit

	machine record.Machine
	// headroom is what is left before the nearest limit. polledLimit is Slurm's, where no cgroup enforces it.
	headroom, polledLimit int64
	isPolledLimitAssumed  bool
	guardedRoom           *int64 // nil without a guard
	machineShmem          int64
	oomKillsBefore        int64
	limitsReadAt          float64
	rssAtLimits           int64
	steps                 int64
	tickCost              time.Duration

	probeExit *record.ProbeExit

	hasPagemap, tellsExclusive, forkKeepsPins bool
	blocks                                    []probeipc.Block
}

// New returns a collector whose clock starts now. Call it before the job starts.
func New(options Options) *Collector { return newCollector(options, visit{}) }

func newCollector(options Options, visit visit) *Collector {
	c := &Collector{Options: options, started: options.Clock.Now(), stacks: newStacks(options.Out), visit: visit}
	c.budget.balance, c.census.requestedAt = surveyStart, -requestPatience
	for i := range c.reserves {
		c.reserves[i].balance = mostSaved
	}
	c.tree = newTree(options.Proc, os.Getpid())
	c.files = newFiles(options.Proc.Tmpfs(), c.stacks.hasUser)
	c.hasPagemap, c.tellsExclusive = options.Proc.PagemapSupport()
	c.forkKeepsPins = forkKeepsPins(options.Proc.KernelRelease())
	c.limitsReadAt = unknown
	c.readMachine()
	c.oomKillsBefore, c.machine.OOMKills = c.machine.OOMKills, 0
	return c
}

// Begin completes the header with what the collector knows, and writes it.
func (c *Collector) Begin(header record.Header, pid int) error {
	c.task, _ = record.TaskOf(header.Environment)
	header.Format, header.Started = record.Format, c.started.UTC()
	header.Boot, header.NoPagemap = c.Proc.BootID(), !c.hasPagemap
	header.Recorder, header.Job = record.Identity(c.Proc.Identify(os.Getpid())), record.Identity(c.Proc.Identify(pid))
	for _, applied := range header.Limits {
		if applied.Kind == limit.Slurm && applied.Counts != limit.Unreclaimable {
			c.polledLimit, c.isPolledLimitAssumed = applied.Bytes, applied.IsAssumed
		}
	}
	c.Out.Add(record.Line{Header: &header})
	return c.Out.Flush()
}

// Tick reads the job once, and returns how long to wait for the next. An error means that the recording cannot be
// written.
func (c *Collector) Tick() (time.Duration, error) {
	c.now = c.elapsed()
	age := c.stacks.notebook.age(c.now)
	wait := min(max(seconds(age)/ticksPerRun, shortestTick), longestTick)
	if min(age, c.now-c.stirredAt) > calmSeconds && !c.isNearLimit() {
		wait = max(wait, calmTick)
	}
	// A slow reading is put off; the heartbeat is not.
	if c.now-c.journal.lastRead >= c.tickCost.Seconds()/shareAt(c.now, earlyTickShare, tickShare) {
		c.read()
	}
	if c.followSnapshots(); len(c.census.snapshots) > 0 || c.now-c.census.requestedAt < requestPatience {
		wait = shortestTick
	}
	c.heartbeat()
	// Near a limit whymem may be killed with the job at any moment, and the last samples matter most.
	if seconds(c.now-c.journal.lastFlush)+wait < flushEvery && !c.isNearLimit() {
		return wait, nil
	}
	c.journal.lastFlush = c.now
	return wait, c.Out.Flush()
}

// shareAt is a budget that falls from its early share to its lasting one as the run goes on.
func shareAt(now, early, lasting float64) float64 {
	return max(early*min(earlySeconds/now, 1), lasting)
}

func (c *Collector) read() {
	began := c.Clock.ThreadCPU()
	c.journal.lastRead = c.now
	c.updateTree()
	c.readGPU()
	kills := c.machine.OOMKills
	c.readMachine()
	if c.visit.target != nil {
		c.followTarget(kills)
	}
	for _, p := range c.tree.ordered {
		c.readProcess(p)
	}
	// The average keeps one dear tick, such as the one after a large import, from opening a gap.
	const memory = 8
	c.tickCost += (min(c.Clock.ThreadCPU()-began, 2*c.tickCost+time.Millisecond) - c.tickCost) / memory
	c.survey()
	c.planCensus()
	c.writeSampleIfDue()
}

// End writes the last line and lets go of everything. The job has been reaped by now.
func (c *Collector) End(code, signal int) error {
	for _, p := range c.tree.ordered {
		if p.table != nil && p.table.Refresh() == nil {
			c.readCensus(p)
		}
	}
	c.writeSample()
	c.now = c.elapsed()
	c.updateTree()
	c.endGPU()
	c.limitsReadAt = unknown
	c.readMachine()
	end := record.End{
		Time: c.now, Code: code, Signal: signal, Left: len(c.tree.ordered), Steps: c.steps, InProbe: c.probeExit, Machine: c.machine,
	}
	if len(c.census.snapshots) > 0 {
		_ = c.Out.Flush() // the last one reports a failure
		c.awaitSnapshots()
	}
	c.Out.Add(record.Line{End: &end})
	for _, p := range c.tree.ordered {
		p.close()
	}
	return c.Out.Flush()
}

func (c *Collector) elapsed() float64 {
	return float64(c.Clock.Now().Sub(c.started).Milliseconds()) / 1000
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }

func distance(a, b int64) int64 { return max(a-b, b-a) }
