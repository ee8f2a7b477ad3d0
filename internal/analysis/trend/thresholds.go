package trend

import "whymem/internal/units"

// These are in bytes. The recorder shares them, so that it looks closely at whatever could become a finding.
const (
	// SmallestFinding is the minimum growth that counts. Allocators and caches vary by smaller amounts anyway, and so
	// does the sampling error.
	SmallestFinding = 32 * units.MiB
	// SmallestSite is the minimum size at which one line has enough samples for a trend of its own.
	SmallestSite = 8 * units.MiB
	// Noise is how much an account changes when a few more or fewer blocks are sampled.
	Noise = 1 * units.MiB
	// ForkWarmUp is what a fork of an interpreter with large libraries may copy in its first moments, whatever it does.
	ForkWarmUp = 64 * units.MiB
)

const (
	// FindingShare is the part of a job's level that growth must reach too.
	FindingShare = 0.05
	// LongRun is the time, in seconds, after which steady growth is no warm-up and counts whatever its share.
	LongRun = 300
	// ShortestJudged is the minimum time after start-up, in seconds, with enough samples to tell a leak from a load.
	ShortestJudged = 2.0
	// ShortestWatched is the same for calling a job healthy that was already running. Its leak may be a slow one.
	ShortestWatched = 10.0
	// Zoom is the factor by which a window shrinks, to judge the end of a run by itself.
	Zoom = 8
	// MinZoomedSamples is the minimum number of samples in such a window.
	MinZoomedSamples = 8
)
