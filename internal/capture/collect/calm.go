package collect

import (
	"slices"

	"whymem/internal/analysis/trend"
	"whymem/internal/capture/probeipc"
	"whymem/internal/record"
)

// Most of a healthy run repeats what has been seen. While a job is calm, it is read and sampled less.

const (
	// A job is calm if it is far from its limit, and for calmSeconds has neither dropped garbage nor raised its peak by
	// peakStep. A loop sets smaller records by chance.
	calmSeconds = 2
	peakStep    = trend.SmallestSite
	calmTick    = 2 * shortestTick
	// While its RSS is as before, it is read whole only as often as samples are written, or so many times in the time
	// that it has been calm; but always within these seconds.
	readingsPerCalm             = 5
	shortestStill, longestStill = 0.9, 3.0
	// A move of less than this share of the RSS is none, and neither is one that is too small for a finding.
	stillShare = 0.01
	// So many sparse samples stand for half of the smallest finding.
	maxSparseSamples = 8
	// A new fork of a calm job replaces another. For its first seconds, they may stand for all of its warm-up.
	maxSparseInNewFork, newForkSeconds = trend.ForkWarmUp / probeipc.SparseWeight, 10
)

type calm struct {
	// peak is the job's level when it last rose by a step, and highest the most RSS that a whole reading has seen.
	peak, highest int64
	lastPeakAt    float64
}

func (c *Collector) isCalm() bool { return c.quietSeconds() > calmSeconds && !c.isNearLimit() }

func (c *Collector) quietSeconds() float64 {
	return min(c.notebook.age(c.tree.Now), c.tree.Now-max(c.calm.lastPeakAt, c.heap.LastGarbageAt))
}

// needsDetail is true where a single test or cell is judged.
func (c *Collector) needsDetail() bool { return c.IsDense || c.IsSuite || c.notebook.cell.ID > 0 }

// noteLevel takes the result of a whole reading.
func (c *Collector) noteLevel(level int64) {
	step := int64(peakStep)
	if c.needsDetail() {
		step = record.SmallestChange
	}
	if level > c.calm.peak+step {
		c.calm.peak, c.calm.lastPeakAt = level, c.tree.Now
	}
	resident, _ := c.residentByStat()
	c.calm.highest = max(c.calm.highest, resident)
}

// residentByStat also gives how far that has moved since the last whole reading.
func (c *Collector) residentByStat() (resident, moved int64) {
	for _, p := range c.heap.Processes {
		resident, moved = resident+p.Stat.Resident, moved+distance(p.Stat.Resident, p.StatAtStatus.Resident)
	}
	return resident, moved
}

// readingMayWait is false after so many seconds, and where stat does not show all that goes on.
func (c *Collector) readingMayWait(patience float64) bool {
	return c.tree.Now-c.journal.lastRead < patience && !c.gpu.HasDevices() && !c.heap.CensusIsBusy() && c.tree.Changed != c.tree.Now
}

// isStill reports whether a calm job's RSS shows nothing new, so that the rest need not be read yet.
func (c *Collector) isStill() bool {
	patience := max(c.notebook.age(c.tree.Now)/record.SamplesPerRun, shortestStill)
	if !c.needsDetail() {
		patience = max(patience, c.quietSeconds()/readingsPerCalm)
	}
	// A page that a fork copies is in no process's RSS.
	if !c.readingMayWait(min(patience, longestStill)) || slices.ContainsFunc(c.heap.Processes, c.heap.SharingIsUrgent) {
		return false
	}
	resident, moved := c.residentByStat()
	isMinor := moved < trend.SmallestFinding && resident <= c.calm.highest && !c.needsDetail()
	return isMinor || float64(moved) < stillShare*float64(resident)
}

// endStillness repeats the last reading at the time of the last look, if the job has jumped since. Or the jump would
// seem to have taken all the time that went unread. In an old run no two samples are so close.
func (c *Collector) endStillness(lastLook float64) {
	_, moved := c.residentByStat()
	hasRoom := min(c.tree.Now-lastLook, lastLook-c.journal.lastSample) >= c.tree.Now/record.SamplesPerRun
	if hasRoom && lastLook > c.journal.lastRead && moved >= trend.SmallestFinding && c.tree.Changed != c.tree.Now {
		c.journal.waiting, c.journal.lastRead = c.heap.Processes, lastLook
		c.writeSample()
	}
}

func (c *Collector) allowSparseSamples() {
	for _, p := range c.heap.Processes {
		if p.Table != nil {
			p.Table.AllowSparse(c.sparseSamplesFor(p))
		}
	}
}

func (c *Collector) sparseSamplesFor(p *process) uint32 {
	switch {
	case !c.isCalm() || c.needsDetail():
		return 0
	case p.Forked && p.Born > c.calm.lastPeakAt && c.tree.Now-p.Born < newForkSeconds:
		return maxSparseInNewFork
	default:
		return maxSparseSamples
	}
}
