package trend

import "whymem/internal/units"

// These are in bytes. The recorder shares them, so that it looks closely at whatever could become a finding.
const (
	// SmallestFinding is the least growth that counts. Less is within what allocators and caches wander by, and could
	// not be told from the sampling error.
	SmallestFinding = 32 * units.MiB
	// SmallestSite is the least size at which one line has enough samples for a trend of its own.
	SmallestSite = 8 * units.MiB
	// Noise is what an account moves by with a few samples more or less.
	Noise = 1 * units.MiB
)

const (
	// FindingShare is the part of a job's level that growth must reach too.
	FindingShare = 0.05
	// LongRun is the time, in seconds, after which steady growth is no warm-up and counts whatever its share.
	LongRun = 300
	// ShortestJudged is the least time after start-up, in seconds, with enough samples to tell a leak from a load.
	ShortestJudged = 2.0
	// A closer look at the end of a run takes one part in Zoom of it, if that has MinZoomedSamples.
	Zoom, MinZoomedSamples = 8, 8
)
