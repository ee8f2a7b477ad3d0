package guard

import (
	"math"
	"slices"
	"sort"
)

const (
	// Growth is judged over windows from this many seconds up, each a quarter longer than the last.
	shortestWindow = 2.0
	windowStep     = 1.25
	// A load looks like a leak until it stops. So a young rise is expected to go on for only this share of the time
	// that it has lasted, which lets any load reach about seven eighths of the limit.
	youngShare = 1.0 / 8
	// A rise in steps, such as one for each epoch, is even only over windows this much longer than the trusted one.
	longestWindowFactor = 4

	// A burst is what happened within this many seconds. Between readings closer than the second figure, the kernel's
	// batched counters would make any rate.
	burstWindow, shortestBurst = 0.25, 0.01

	// The history has one point for each slice of this many seconds, and downsamples its older half beyond this many points.
	sliceSeconds = 0.05
	maxPoints    = 4096
)

// point is the highest of the readings up to its time.
type point struct {
	at    float64
	bytes int64
}

// history is the timeline of one figure.
type history struct {
	points     []point
	sliceBegan float64
	recent     []point // every reading of the burst window, and the one before
}

func (h *history) add(at float64, bytes int64) {
	for len(h.recent) > 1 && at-h.recent[1].at >= burstWindow {
		h.recent = h.recent[1:]
	}
	h.recent = append(h.recent, point{at, bytes})
	if last := len(h.points) - 1; last > 0 && at-h.sliceBegan < sliceSeconds {
		h.points[last] = point{at, max(bytes, h.points[last].bytes)}
		return
	}
	if len(h.points) == maxPoints {
		for i := range maxPoints / 4 {
			h.points[i] = point{h.points[2*i+1].at, max(h.points[2*i].bytes, h.points[2*i+1].bytes)}
		}
		h.points = slices.Delete(h.points, maxPoints/4, maxPoints/2)
	}
	h.points, h.sliceBegan = append(h.points, point{at, bytes}), at
}

func (h *history) latest() point { return h.recent[len(h.recent)-1] }

// burstRate is the steepest rise that ends in the latest reading, in bytes a second.
func (h *history) burstRate() (rate float64) {
	now := h.latest()
	for _, earlier := range h.recent {
		rate = max(rate, float64(now.bytes-earlier.bytes)/max(now.at-earlier.at, shortestBurst))
	}
	return rate
}

// steadyRate is how fast the peaks rise over the last window of seconds. It is 0 unless each quarter of the window
// peaked above the one before and the latest reading is the highest. That rules out a step, a plateau and a saw-tooth.
func (h *history) steadyRate(window float64) float64 {
	now := h.latest()
	if now.at-h.points[0].at < window {
		return 0
	}
	var quarters [4]point
	for _, p := range h.since(now.at - window) {
		quarter := &quarters[min(int(4*(1-(now.at-p.at)/window)), 3)]
		*quarter = point{p.at, max(quarter.bytes, p.bytes)}
	}
	if now.bytes < quarters[3].bytes {
		return 0
	}
	slowest, last := math.Inf(1), 0.0
	for i, quarter := range quarters[1:] {
		if quarters[i].at == 0 || quarter.bytes <= quarters[i].bytes {
			return 0
		}
		last = float64(quarter.bytes-quarters[i].bytes) / (quarter.at - quarters[i].at)
		slowest = min(slowest, last)
	}
	// The present rate counts, but one late step on top of a slow leak must not.
	return min(last, 2*slowest)
}

// riseOver is how far the latest reading is above the first of the window.
func (h *history) riseOver(window float64) float64 {
	return float64(h.latest().bytes - h.since(h.latest().at - window)[0].bytes)
}

func (h *history) since(at float64) []point {
	return h.points[sort.Search(len(h.points), func(i int) bool { return h.points[i].at > at }):]
}

// forecast is the rise that is to be expected within some grace time.
type forecast struct{ bytes, rate float64 }

// expect projects a rise over the whole grace time only if the rise has lasted for trusted seconds.
func (h *history) expect(grace, trusted float64) (worst forecast) {
	if len(h.recent) < 2 || h.latest().bytes <= h.recent[len(h.recent)-2].bytes {
		return forecast{}
	}
	consider := func(window, horizon, maxBytes float64) {
		rate := h.steadyRate(window)
		if bytes := min(rate*horizon, maxBytes); bytes > worst.bytes {
			worst = forecast{bytes, rate}
		}
	}
	trusted = max(trusted, shortestWindow)
	for window := trusted; window <= trusted*longestWindowFactor; window *= 2 {
		consider(window, grace, math.Inf(1))
	}
	for window := shortestWindow; window < trusted; window *= windowStep {
		// A load can be uneven, or faster at its end, so the forecast is capped at a share of what it has added.
		consider(window, min(window*youngShare, grace), youngShare*h.riseOver(window))
	}
	return worst
}
