// Package trend says whether a series grows.
//
// It judges the floor: at each sample, the minimum of the series from there to the end. Memory that is freed again,
// such as a batch, is not in the floor. A tooth is one such rise and fall, as in a saw-tooth. Two things are cut off
// first: teardown, which would lower the whole floor, and a last tooth that had no time to fall.
package trend

import (
	"slices"
	"sort"
)

const (
	// Teardown is a fall that never recovers and that begins in this last share of the run.
	teardownShare = 0.25
	// The last rise counts as a tooth if it is at most this many times as long and as tall as earlier teeth.
	toothAllowance = 1.5
	// The floor is cut into this many parts of equal time. A load rises in one or two, and a leak in most.
	parts = 24
	// A part counts as rising if it has this share of the growth; an even leak gives each twice as much.
	risingShare = 0.02
	// A rise within two parts, or between two samples, is a step if it is this many times the next largest.
	stepFactor = 3
	// Loading two things is start-up; a third rise is a pattern.
	minRises = 3
	// LateShare is the part of growth that goes on which the last third of the run must have. An even leak has a third.
	LateShare = 0.1
	// A trough is seen up to one sample late, so the floor of a saw-tooth has an error of its rise between two
	// samples. Growth must be this many times that error.
	troughErrorFactor = 2.5
	// With fewer samples than this per tooth, the floor is not reliable, so the mean must have risen too.
	samplesPerTooth = 8
	// It must have risen by this share of what the floor's own mean has.
	followingShare = 0.75
)

// Trend describes the floor of a series. Sizes are in the series' own unit.
type Trend struct {
	// Rise is the whole rise of the floor. Growth is the same without steps, and is 0 if steps are all there is.
	Rise, Growth float64
	// Ongoing is set if there is growth, and it had not stopped by the last third of the run.
	Ongoing bool
	// Steady is set if the floor rises in at least three quarters of the run.
	Steady bool
	// Rate is per second: over the second half or since it began if the growth is ongoing, and otherwise while it lasted.
	Rate float64
	// Outlook is set if the growth is ongoing.
	Outlook Outlook
	// Rises counts the samples at which the floor rose by a noticeable share.
	Rises int
	// First and Last are the samples that were judged, and From and To the floor there.
	First, Last int
	From, To    float64
	// Teeth is the maximum height of the series above its floor.
	Teeth float64
	// Settled is the time at which the floor had made nearly all of its rise.
	Settled float64
}

// Of judges values from the sample first on. Changes smaller than noise do not count as teeth or as a fall.
func Of(times, values []float64, first int, noise float64) Trend {
	if len(values)-first < 2 || times[len(times)-1] <= times[first] {
		return Trend{First: first, Last: max(len(values)-1, 0)}
	}
	times, values = times[first:], withoutGlitches(values[first:])
	last := beforeTeardown(times, values, noise)
	last = beforeLastTooth(times[:last+1], values[:last+1], noise)
	floor := FloorOf(values[:last+1])
	trend := Trend{First: first, Last: first + last, From: floor[0], To: floor[last], Rise: floor[last] - floor[0]}
	var climbs []float64
	for i := range floor {
		trend.Teeth = max(trend.Teeth, values[i]-floor[i])
		if i > 0 && values[i]-floor[i] > noise && values[i] > values[i-1] {
			climbs = append(climbs, values[i]-values[i-1]-(floor[i]-floor[i-1]))
		}
	}
	var troughError float64
	if len(climbs) >= minRises {
		troughError = Median(climbs)
	}
	if trend.Rise > 0 && times[last] > times[0] {
		trend.describe(times[:last+1], floor, troughErrorFactor*troughError)
	}
	isUndersampled := troughError > trend.Teeth/samplesPerTooth || isNoise(values[:last+1], trend.Teeth)
	if isUndersampled && meanShift(times[:last+1], values[:last+1]) < followingShare*meanShift(times[:last+1], floor) {
		trend.Growth, trend.Ongoing, trend.Steady, trend.Outlook = 0, false, false, Outlook{}
	}
	// A few tall teeth have few troughs, which differ by chance and by the first step's own state. A leak lifts the peaks too.
	if late := max(indexAt(times, 2.0/3), 1); trend.Ongoing && !trend.Steady && trend.Teeth > trend.Growth &&
		slices.Max(values[late:]) < slices.Max(values[:late])+LateShare*trend.Growth {
		trend.Ongoing, trend.Outlook = false, Outlook{}
	}
	return trend
}

// isNoise reports whether a series falls so often that its teeth are too short for the sampling rate.
func isNoise(values []float64, teeth float64) bool {
	var falls int
	for i := 1; i < len(values); i++ {
		if values[i-1]-values[i] > teeth/(2*samplesPerTooth) {
			falls++
		}
	}
	return falls >= parts && falls*samplesPerTooth > len(values)
}

// meanShift is the mean of the last third of the time, less that of the first. For an even leak it is two thirds of
// the growth. It weights by time, since most samples of a long run are from its start.
func meanShift(times, values []float64) float64 {
	mean := func(from, to int) float64 {
		var area, length float64
		for i := from; i <= to; i++ {
			width := max(times[min(i+1, len(times)-1)]-times[max(i-1, 0)], 1e-9)
			area, length = area+width*values[i], length+width
		}
		return area / length
	}
	return mean(indexAt(times, 2.0/3), len(times)-1) - mean(0, max(indexAt(times, 1.0/3)-1, 0))
}

// BeforeTeardown returns the last sample before a series' final fall, or its last sample.
func BeforeTeardown(times, values []float64, noise float64) int {
	if len(values) < 2 {
		return max(len(values)-1, 0)
	}
	return beforeTeardown(times, values, noise)
}

// withoutGlitches fills a dip of one sample, as when a block was caught in the middle of a realloc.
func withoutGlitches(values []float64) []float64 {
	filled := slices.Clone(values)
	for i := 1; i+1 < len(values); i++ {
		low, high := min(values[i-1], values[i+1]), max(values[i-1], values[i+1])
		// After the trough of a tooth the series is still low; after a glitch it is back where it was.
		if low-values[i] > high-low {
			filled[i] = low
		}
	}
	return filled
}

// FloorOf is the least that a series will ever be again.
func FloorOf(values []float64) []float64 {
	floor := slices.Clone(values)
	for i := len(floor) - 2; i >= 0; i-- {
		floor[i] = min(floor[i], floor[i+1])
	}
	return floor
}

// indexAt returns the first sample at or after a share of the run.
func indexAt(times []float64, share float64) int {
	return min(sort.SearchFloat64s(times, times[0]+share*(times[len(times)-1]-times[0])), len(times)-1)
}

func beforeTeardown(times, values []float64, noise float64) int {
	lastQuarter := indexAt(times, 1-teardownShare)
	// If the fall comes so early that most of the last quarter is low, use the level just before that quarter.
	level := max(Usual(times[lastQuarter:], values[lastQuarter:]), slices.Min(values[indexAt(times, 1-1.4*teardownShare):lastQuarter+1]))
	last := len(values) - 1
	for last > lastQuarter && (values[last] < level-noise || values[last-1] > values[last]+noise) {
		last--
	}
	return last
}

// beforeLastTooth returns the lowest sample within one tooth of the end, if the series has had teeth.
func beforeLastTooth(times, values []float64, noise float64) int {
	floor, last := FloorOf(values), len(values)-1
	var tallest, longest float64
	for i := range values {
		tallest = max(tallest, values[i]-floor[i])
	}
	if tallest <= noise {
		return last
	}
	began := 0
	for i := range values {
		if values[i]-floor[i] <= tallest/4 {
			if i > began+1 {
				longest = max(longest, times[i]-times[began])
			}
			began = i
		}
	}
	lookBack := min(toothAllowance*longest, (times[last]-times[0])/2)
	lowest := last
	for i := last; i >= 0 && times[i] >= times[last]-lookBack; i-- {
		// An earlier trough that is only a little lower is the same floor, or a leak under the teeth.
		if values[i] < values[lowest]-tallest/4 {
			lowest = i
			for lowest > 0 && values[lowest-1] < values[lowest] && values[lowest-1] > values[i]-tallest/4 && times[lowest-1] >= times[last]-lookBack {
				lowest--
			}
		}
	}
	// A last rise that is much taller than the earlier teeth is not a tooth.
	if values[last]-values[lowest] > toothAllowance*tallest {
		return last
	}
	return lowest
}

func valueAt(times, values []float64, time float64) float64 {
	next := sort.SearchFloat64s(times, time)
	if next == 0 || next == len(times) {
		return values[min(next, len(values)-1)]
	}
	return values[next-1] + (values[next]-values[next-1])*(time-times[next-1])/(times[next]-times[next-1])
}

func sum(values []float64) (total float64) {
	for _, value := range values {
		total += value
	}
	return total
}

// largestRun finds the parts in a row that rise most together.
func largestRun(rises []float64, width int) (at int, size float64) {
	for i := range len(rises) - width + 1 {
		if rise := sum(rises[i : i+width]); rise > size {
			at, size = i, rise
		}
	}
	return at, size
}

// stepWidth is how many parts a step may seem to take. One that fell between two distant samples is drawn out over all
// the parts between them.
func stepWidth(times, floor []float64, start float64) int {
	var rise, seconds float64
	for i := 1; i < len(floor); i++ {
		if times[i] > start && floor[i]-floor[i-1] > rise {
			rise, seconds = floor[i]-floor[i-1], times[i]-times[i-1]
		}
	}
	return min(2+int(parts*seconds/(times[len(times)-1]-start)), parts/2)
}

// risesWithoutStep is risesOf with the largest rise reduced to a typical one, if it is over stepFactor times the next.
func risesWithoutStep(times, floor []float64, start float64) []float64 {
	rises, width := risesOf(times, floor, start), stepWidth(times, floor, start)
	at, step := largestRun(rises, width)
	others := slices.Clone(rises)
	clear(others[at : at+width])
	if _, next := largestRun(others, width); step > stepFactor*next {
		others[at] = min(next, float64(width)*Median(others))
		return others
	}
	return rises
}

// Onset returns the sample at which a floor's last rise began: the knee of a level followed by a line to its end. That is
// the sample furthest below the chord.
func Onset(times, floor []float64) (onset int) {
	last, deepest := len(floor)-1, 0.0
	for i := range last {
		chord := floor[0] + (floor[last]-floor[0])*(times[i]-times[0])/max(times[last]-times[0], 1e-9)
		if chord-floor[i] > deepest {
			onset, deepest = i, chord-floor[i]
		}
	}
	return onset
}

// risesOf cuts a floor into equal parts, from a time on.
func risesOf(times, floor []float64, start float64) []float64 {
	rises, length := make([]float64, parts), times[len(times)-1]-start
	for i := range rises {
		rises[i] = valueAt(times, floor, start+length*float64(i+1)/parts) - valueAt(times, floor, start+length*float64(i)/parts)
	}
	return rises
}

func (t *Trend) describe(times, floor []float64, minGrowth float64) {
	start, length := times[0], times[len(times)-1]-times[0]
	for i := 1; i < len(floor); i++ {
		if floor[i]-floor[i-1] >= t.Rise*risingShare/4 {
			t.Rises++
		}
	}
	began := times[max(sort.SearchFloat64s(floor, t.From+t.Rise*risingShare)-1, 0)]
	t.Settled = times[min(sort.SearchFloat64s(floor, t.To-t.Rise*risingShare), len(times)-1)]
	t.Rate = t.Rise / max(t.Settled-began, length/float64(len(times)))

	rises := risesWithoutStep(times, floor, start)
	growth := sum(rises)
	var rising, separate, lastRun int // lastRun is the number of rising parts in a row at the end
	for _, rise := range rises {
		if rise <= 0 || rise < growth*risingShare {
			lastRun = 0
			continue
		}
		rising++
		if lastRun == 0 {
			separate++
		}
		lastRun++
	}
	if growth <= minGrowth || (separate < minRises && rising < parts/3 && lastRun < parts/6) {
		return
	}
	t.Growth, t.Steady = growth, rising >= parts*3/4
	t.Ongoing = sum(rises[parts*2/3:]) >= growth*LateShare
	if t.Ongoing {
		t.Rate = sum(rises[parts/2:]) / min(length/2, start+length-began)
		t.Outlook = outlookOf(risesWithoutStep(times, floor, began), start+length-began)
	}
}
