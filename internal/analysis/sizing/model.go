package sizing

import (
	"cmp"
	"math"
	"slices"

	"whymem/internal/limit"
)

// A fitted slope is uncertain by this share, beyond its difference from what the workers' own accounts say.
const fitMargin = 0.1

// point is one run by one measure.
type point struct {
	Demand
	workers, seconds float64
}

// gain is what the run would add, with some number of workers, if it went on until a time. For an earlier time it is
// the growth that had not yet happened, and negative.
func (p point) gain(workers, seconds float64) (gain Range) {
	for _, growth := range p.Growths {
		part := growth.PerSecond.times(seconds - p.seconds).atMost(growth.Room).atLeast(-growth.Seen)
		gain = gain.plus(part.times(p.scale(growth, workers)))
	}
	return gain
}

// room is how much the bounded growth can still add.
func (p point) room(workers float64) (bytes float64) {
	for _, growth := range p.Growths {
		if !math.IsInf(growth.Room.Likely, 1) {
			bytes += growth.Room.Likely * p.scale(growth, workers)
		}
	}
	return bytes
}

func (p point) scale(growth Growth, workers float64) float64 {
	if growth.InWorkers && p.workers > 0 {
		return workers / p.workers
	}
	return 1
}

// model predicts the peak by one measure.
type model struct {
	// points has one run for each count of workers, the fewest first. floors has every run, broken ones too.
	points, floors []point
	// Runs are compared as they stood after the same time, the shortest's.
	common float64
}

func modelOf(runs []Run, counts limit.Measure) model {
	var m model
	for _, run := range runs {
		p := point{run.Demands[counts], float64(run.Workers), run.Seconds}
		m.floors = append(m.floors, p)
		if !run.IsBroken {
			m.points = append(m.points, p)
		}
	}
	// Runs that died at a limit all have the same peak, which would make workers seem free.
	if len(m.points) == 0 {
		m.points = []point{slices.MaxFunc(m.floors, bySeconds)}
	} else if widest := slices.MaxFunc(m.floors, byWorkers); slices.MaxFunc(m.points, byWorkers).workers == 0 && widest.workers > 0 {
		m.points = []point{widest}
	}
	slices.SortStableFunc(m.points, func(a, b point) int { return cmp.Or(byWorkers(a, b), cmp.Compare(b.Busy, a.Busy)) })
	m.points = slices.CompactFunc(m.points, func(a, b point) bool { return a.workers == b.workers })
	m.common = slices.MinFunc(m.points, bySeconds).seconds
	return m
}

func byWorkers(a, b point) int { return cmp.Compare(a.workers, b.workers) }

func bySeconds(a, b point) int { return cmp.Compare(a.seconds, b.seconds) }

func (m model) widest() point { return m.points[len(m.points)-1] }

// level is a run's peak at the common time.
func (m model) level(p point) float64 { return p.Busy + p.gain(p.workers, m.common).Likely }

// slopeOf fits a figure of two or more runs to their workers, by least squares.
func slopeOf(points []point, figure func(point) float64) float64 {
	var mean, covariance, variance float64
	for _, p := range points {
		mean += p.workers / float64(len(points))
	}
	for _, p := range points {
		covariance += (p.workers - mean) * figure(p)
		variance += (p.workers - mean) * (p.workers - mean)
	}
	return covariance / variance
}

// worker is the cost of one more worker. A run without workers only widens the range: its parent does their work.
func (m model) worker() Range {
	own := m.widest().Worker
	withWorkers := slices.DeleteFunc(slices.Clone(m.points), func(p point) bool { return p.workers == 0 })
	switch {
	case len(withWorkers) > 1:
		return around(max(slopeOf(withWorkers, m.level), 0), own.Likely, fitMargin)
	case len(m.points) > 1:
		own.High = max(own.High, slopeOf(m.points, m.level))
	}
	return own
}

// base is the peak at the common time: between two runs on the line that joins them, and else from the nearest.
func (m model) base(workers float64) Range {
	next, isRecorded := slices.BinarySearchFunc(m.points, point{workers: workers}, byWorkers)
	if isRecorded || next == 0 || next == len(m.points) {
		nearest := m.points[min(next, len(m.points)-1)]
		return exactly(m.level(nearest)).plus(m.worker().times(workers - nearest.workers)).atLeast(0)
	}
	below, above := m.points[next-1], m.points[next]
	share := (workers - below.workers) / (above.workers - below.workers)
	return exactly(m.level(below) + share*(m.level(above)-m.level(below)))
}

// growth is what is added between the common time and another.
func (m model) growth(workers, seconds float64) Range {
	since := func(p point, workers float64) Range {
		return p.gain(workers, seconds).plus(exactly(-p.gain(workers, m.common).Likely))
	}
	growing := slices.DeleteFunc(slices.Clone(m.points), func(p point) bool { return len(p.Growths) == 0 })
	if len(growing) == 0 {
		// A run that died shows growth that shorter ones missed. One that died sooner was only loading.
		growing = []point{slices.MaxFunc(m.floors, bySeconds)}
	}
	nearest := slices.MinFunc(growing, func(a, b point) int {
		return cmp.Compare(math.Abs(a.workers-workers), math.Abs(b.workers-workers))
	})
	scaled, recorded := since(nearest, workers), since(nearest, nearest.workers)
	if len(growing) == 1 || recorded.Likely <= 0 || nearest.workers == 0 {
		return scaled
	}
	// A leak for each item is no faster with more workers if they share the items, and a leak in the parent is
	// faster if they bring it more. Only runs can tell.
	slope := slopeOf(growing, func(p point) float64 { return since(p, p.workers).Likely })
	slope = min(max(slope, 0), recorded.Likely/nearest.workers)
	fitted := recorded.times(max(1+slope*(workers-nearest.workers)/recorded.Likely, 0))
	return Range{min(fitted.Low, scaled.Low), fitted.Likely, max(fitted.High, scaled.High)}
}

// peak is never less than what a run with no more workers was seen to hold in that time.
func (m model) peak(workers, seconds float64) Range {
	peak := m.base(workers).plus(m.growth(workers, seconds))
	for _, p := range m.floors {
		notYetGrown := min(p.gain(p.workers, seconds).Likely, 0)
		peak = peak.atLeast(p.Idle + notYetGrown)
		if p.workers <= workers {
			peak = peak.atLeast(p.Busy + notYetGrown)
		}
		// A peak without workers may be a load at the start, or a checkpoint that comes again on top of the growth.
		if p.Idle > 0 {
			peak.High = max(peak.High, p.Idle+p.gain(0, seconds).Likely)
		}
	}
	return peak
}
