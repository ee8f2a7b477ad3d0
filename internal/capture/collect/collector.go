// Package collect watches a job and writes its recording. It decides what to read when: the cheap counters at
// every tick, and the costly surveys only when something has moved and the budget allows. The packages proctree, heap,
// files and gpu make the readings.
package collect

import (
	"os"
	"time"

	"whymem/internal/capture/files"
	"whymem/internal/capture/gpu"
	"whymem/internal/capture/heap"
	"whymem/internal/capture/launch"
	"whymem/internal/capture/probeipc"
	"whymem/internal/capture/proctree"
	"whymem/internal/capture/remedy"
	"whymem/internal/capture/stacks"
	"whymem/internal/capture/suite"
	"whymem/internal/limit"
	"whymem/internal/record"
	"whymem/internal/sys/cgroup"
	"whymem/internal/sys/clock"
	"whymem/internal/sys/nvml"
	"whymem/internal/sys/procfs"
)

const (
	// Ticks are 100 ms apart at first, when a short job needs the detail, and a second apart from 150 s on.
	shortestTick = 100 * time.Millisecond
	longestTick  = time.Second
	ticksPerRun  = 150
	// A tree so large that ticks cost more than this share of a core is read less often. A short job needs every
	// sample that it can get, and may have more in its first seconds.
	tickShare      = 0.005
	earlyTickShare = 0.03
	earlySeconds   = 30
	// While a library's pool fills, the job is looked at this often between ticks, within the ticks' share of a core.
	// Waking up costs more than looking, so a share of the time since the pool got fuller is added to the first, and a
	// pool that only refills gets the second.
	fillWatch, refillWatch = 3 * time.Millisecond, 100 * time.Millisecond
	fillBackOff            = 0.01
	// flushEvery keeps a killed recording under two seconds behind, even at the longest tick.
	flushEvery = 900 * time.Millisecond
	// After the job's end its snapshots get this long, a third of what Slurm and Kubernetes allow between TERM and KILL.
	lastCensusWait, lastCensusPoll = 10 * time.Second, 10 * time.Millisecond

	unknown = -1
)

type process = heap.Process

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
	// MaxPause bounds each heap census. With 0, no census is taken.
	MaxPause time.Duration
	// GPUEnvironment is the one in which to look for NVML; nil means not to.
	GPUEnvironment []string
	// Remedies are those that the job runs under.
	Remedies remedy.Set
	// IsSuite is set for a test suite, which gets a census only between two tests.
	IsSuite bool
	// IsDense has a calm job sampled in full and read at any move of 1%, for a caller that looks for growth of a few MiB.
	IsDense bool
}

// Collector records one job. It is not safe for concurrent use, and measures its own cost by the clock of the
// calling thread, so its goroutine should be locked to one during each call.
type Collector struct {
	Options
	tree   *proctree.Tree
	stacks *stacks.Tree
	heap   *heap.Reader
	files  *files.Tracker
	gpu    gpu.Tracker
	suite  *suite.Tracker

	tasks      [taskCount]task
	surveyedAt map[*process][taskCount]float64
	budget     budget
	reserves   [taskCount]budget
	calm       calm
	lastLook   float64

	births     map[int]birth
	journal    journal
	notebook   notebook
	board      *probeipc.Board
	attachment attachment

	machine record.Machine
	// polledLimit is Slurm's, where no cgroup enforces it.
	polledLimit          int64
	isPolledLimitAssumed bool
	guardHeadroom        *int64 // nil without a guard
	oomKillsBefore       int64
	limitsReadAt         float64
	rssAtLimits          int64
	steps                int64
	tickCost             time.Duration

	probeExit *record.ProbeExit
}

// New returns a collector whose clock starts now. Call it before the job starts.
func New(options Options) *Collector {
	c := newCollector(options, attachment{})
	c.tree.IgnoreRunning()
	return c
}

func newCollector(options Options, attachment attachment) *Collector {
	c := &Collector{
		Options: options, attachment: attachment, tree: proctree.New(options.Proc, options.Clock.Now()), stacks: stacks.New(options.Out),
		births: map[int]birth{}, surveyedAt: map[*process][taskCount]float64{}, limitsReadAt: unknown,
	}
	c.tree.IsAttached, c.tree.IsHelper, c.tree.OnEnd = attachment.target != nil, c.IsHelper, c.retire
	c.heap = heap.New(heap.Reader{Tree: c.tree, Stacks: c.stacks, Out: c.Out, Clock: c.Clock, MaxPause: c.MaxPause})
	c.files = files.New(c.heap)
	c.suite = suite.New(c.heap, c.sampleNow)
	c.gpu = gpu.Tracker{Tree: c.tree, Out: c.Out, Clock: c.Clock, WriteProcess: c.writeProcess, NVML: nvml.Options{
		Start: launch.StartBackground, Environment: c.GPUEnvironment,
		Pause: func(cost time.Duration) time.Duration { return gpuPause(c.Clock.Now().Sub(c.tree.Started), cost) },
	}}
	c.planSurveys()
	c.readMachine()
	c.oomKillsBefore, c.machine.OOMKills = c.machine.OOMKills, 0
	return c
}

// Begin completes the header with what the collector knows, and writes it.
func (c *Collector) Begin(header record.Header, pid int) error {
	c.tree.Task, _ = record.TaskOf(header.Environment)
	header.Format, header.Started = record.Format, c.tree.Started.UTC()
	header.Boot, header.NoPagemap = c.Proc.BootID(), !c.heap.HasPagemap
	header.Recorder, header.Job = record.Identity(c.Proc.Identify(os.Getpid())), record.Identity(c.Proc.Identify(pid))
	for _, applied := range header.Limits {
		if applied.Kind == limit.Slurm && applied.Counts != limit.Unreclaimable {
			c.polledLimit, c.isPolledLimitAssumed = applied.Bytes, applied.IsAssumed
			c.heap.LimitSumsRSS = c.polledLimit > 0
		}
	}
	c.Out.Add(record.Line{Header: &header})
	return c.Out.Flush()
}

// Tick reads the job once, and returns how long to wait for the next. An error means that the recording cannot be
// written.
func (c *Collector) Tick() (time.Duration, error) {
	c.tree.Now = c.elapsed()
	wait := min(max(clock.Seconds(c.notebook.age(c.tree.Now))/ticksPerRun, shortestTick), longestTick)
	if c.isCalm() {
		wait = max(wait, calmTick)
	}
	// A slow reading is put off; the heartbeat is not.
	if c.tree.Now-c.lastLook >= c.tickCost.Seconds()/shareAt(c.tree.Now, earlyTickShare, tickShare) {
		c.look()
	}
	c.followSnapshots()
	if c.heap.CensusIsBusy() {
		wait = shortestTick
	}
	c.heartbeat()
	// Near a limit whymem may be killed with the job at any moment, and the last samples matter most.
	if clock.Seconds(c.tree.Now-c.journal.lastFlush)+wait < flushEvery && !c.isNearLimit() {
		return wait, nil
	}
	c.journal.lastFlush = c.tree.Now
	return wait, c.Out.Flush()
}

// IsWatching reports whether there are readings that cannot wait for a tick.
func (c *Collector) IsWatching() bool { return c.heap.IsFilling() }

// Watch makes them, and returns how long to wait for the next.
func (c *Collector) Watch() time.Duration {
	began := c.Clock.ThreadCPU()
	c.heap.WatchFills()
	cost := c.Clock.ThreadCPU() - began
	idle, onlyRefills := c.heap.SinceFullest()
	if onlyRefills {
		return refillWatch
	}
	return max(fillWatch+clock.Seconds(fillBackOff*idle), clock.Seconds(cost.Seconds()/shareAt(c.tree.Now, earlyTickShare, tickShare)))
}

// shareAt is a budget that falls from its early share to its lasting one as the run goes on.
func shareAt(now, early, lasting float64) float64 {
	return max(early*min(earlySeconds/now, 1), lasting)
}

// look reads each process's stat, and the rest too unless that can wait.
func (c *Collector) look() {
	before := c.lastLook
	began := c.beginLook()
	switch isCalm := c.isCalm(); {
	case isCalm && c.isStill():
	case c.isAmidImports(clock.Monotonic()):
		for _, p := range c.heap.Processes {
			c.heap.LookForRuntime(p)
		}
	default:
		if isCalm {
			c.endStillness(before)
		}
		c.readRest(began)
	}
	c.allowSparseSamples()
}

// read reads everything.
func (c *Collector) read() {
	c.readRest(c.beginLook())
	c.allowSparseSamples()
}

// beginLook returns the thread's CPU time before it.
func (c *Collector) beginLook() time.Duration {
	began := c.Clock.ThreadCPU()
	c.lastLook = c.tree.Now
	c.updateTree()
	return began
}

func (c *Collector) readRest(began time.Duration) {
	c.journal.lastRead = c.tree.Now
	c.gpu.Read()
	kills := c.machine.OOMKills
	c.readMachine()
	if c.attachment.target != nil {
		c.followTarget(kills)
	}
	c.heap.ReadRunning()
	for _, p := range c.heap.Processes {
		c.readProcess(p)
	}
	// The average keeps one costly tick, such as the one after a large import, from opening a gap.
	const memory = 8
	c.tickCost += (min(c.Clock.ThreadCPU()-began, 2*c.tickCost+time.Millisecond) - c.tickCost) / memory
	c.survey()
	if !c.IsSuite {
		c.heap.PlanCensus()
		c.heap.PlanVariables()
	}
	c.writeSampleIfDue()
}

func (c *Collector) readProcess(p *process) {
	c.suite.ReadPeak(p) // the heap's reading resets it
	if c.heap.Read(p) && p.Table != nil && p.HasStacks && c.gpu.HasDevices() {
		times, floor := c.gpu.ReadTorch(p.Process)
		c.heap.ReadTensors(p, times, floor)
	}
}

// followSnapshots reads the limits first, because a snapshot is killed when the job may need its memory.
func (c *Collector) followSnapshots() {
	if c.heap.HasSnapshots() {
		c.limitsReadAt = unknown
		c.readMachine()
		c.heap.FollowSnapshots()
	}
}

// End writes the last line and lets go of everything. The job has been reaped by now.
func (c *Collector) End(code, signal int) error {
	for _, p := range c.heap.Processes {
		if p.Table != nil && p.Table.Refresh() == nil {
			c.heap.ReadCensus(p)
		}
	}
	c.writeSample()
	c.tree.Now = c.elapsed()
	c.updateTree()
	c.gpu.End()
	c.limitsReadAt = unknown
	c.readMachine()
	end := record.End{
		Time: c.tree.Now, Code: code, Signal: signal, Left: len(c.heap.Processes), Steps: c.steps, InProbe: c.probeExit, Machine: c.machine,
		Edited: c.stacks.Edited(),
	}
	c.awaitSnapshots()
	c.Out.Add(record.Line{End: &end})
	for _, p := range c.heap.Processes {
		p.Close()
	}
	return c.Out.Flush()
}

func (c *Collector) awaitSnapshots() {
	if !c.heap.HasSnapshots() {
		return
	}
	_ = c.Out.Flush() // the last one reports a failure
	for deadline := c.Clock.Now().Add(lastCensusWait); c.Clock.Now().Before(deadline); c.Clock.Sleep(lastCensusPoll) {
		c.followSnapshots()
		if !c.heap.AwaitsSnapshots() {
			break
		}
	}
	c.heap.EndSnapshots()
}

func (c *Collector) elapsed() float64 {
	return float64(c.Clock.Now().Sub(c.tree.Started).Milliseconds()) / 1000
}

func distance(a, b int64) int64 { return max(a-b, b-a) }
