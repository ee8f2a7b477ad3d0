package peak

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/report"
	"whymem/internal/analysis/trend"
	"whymem/internal/record"
)

const (
	// A line is a stage if it moves the level by this share of the peak.
	stageShare = 0.05
	maxStages  = 40
)

// stageFinder gives a stack its outermost line of the user's. It goes on into a function such as main, which one line
// calls and which runs for most of the time.
type stageFinder struct {
	frames  record.Frames
	samples map[record.StackID]int // in which each frame was running
	callers map[[2]string]map[ledger.Place]bool
	whole   int
	found   map[record.StackID]ledger.Place
}

func userFrames(frames record.Frames, id record.StackID) []record.Frame {
	return slices.DeleteFunc(frames.Stack(id), func(frame record.Frame) bool { return !frame.IsUser() })
}

func (a *analysis) newStageFinder() *stageFinder {
	f := &stageFinder{a.Frames, map[record.StackID]int{}, map[[2]string]map[ledger.Place]bool{}, 0, map[record.StackID]ledger.Place{}}
	for at := range a.Times {
		stack := userFrames(a.Frames, a.Running(at))
		if len(stack) == 0 || isImportLine(stack[len(stack)-1]) {
			continue
		}
		f.whole++
		for i, frame := range stack {
			f.samples[frame.ID]++
			if function := [2]string{frame.File, frame.Function}; i > 0 {
				if f.callers[function] == nil {
					f.callers[function] = map[ledger.Place]bool{}
				}
				f.callers[function][ledger.PlaceOf(stack[i-1])] = true
			}
		}
	}
	return f
}

func isImportLine(frame record.Frame) bool {
	return strings.HasPrefix(frame.Source, "import ") || strings.HasPrefix(frame.Source, "from ")
}

func (f *stageFinder) of(id record.StackID) ledger.Place {
	if _, known := f.found[id]; !known {
		f.found[id] = ledger.Place{}
		stack := userFrames(f.frames, id)
		for i, frame := range stack {
			f.found[id] = ledger.PlaceOf(frame)
			if i+1 == len(stack) || 2*f.samples[frame.ID] <= f.whole || len(f.callers[[2]string{stack[i+1].File, stack[i+1].Function}]) > 1 {
				break
			}
		}
	}
	return f.found[id]
}

// timeline has the lines in the order in which they first ran.
type timeline struct {
	stages  []*report.Stage
	byPlace map[ledger.Place]*report.Stage
	// added is what each line allocated and kept from one sample to the next.
	added map[ledger.Place]float64
}

func (t *timeline) of(place ledger.Place) *report.Stage {
	if t.byPlace[place] == nil {
		t.byPlace[place] = &report.Stage{Place: place}
		t.stages = append(t.stages, t.byPlace[place])
	}
	return t.byPlace[place]
}

// stages places each sample in a line. Where several lines ran between two samples, the level after each is the
// sample's, less what the later ones allocated.
func (a *analysis) stages() []report.Stage {
	t := timeline{byPlace: map[ledger.Place]*report.Stage{}, added: map[ledger.Place]float64{}}
	type source struct {
		record.Source
		process int
	}
	finder, amounts := a.newStageFinder(), map[source]int64{}
	if finder.whole == 0 {
		return nil
	}
	var before ledger.Place
	for at, sample := range a.Samples {
		now, grown := finder.of(a.Running(at)), map[ledger.Place]float64{}
		for _, usage := range sample.Processes {
			for _, amount := range usage.Heap {
				if key := (source{amount.Source, usage.ID}); amount.Kind != record.Small { // those lie in the arenas
					grown[finder.of(amount.Stack)] += float64(max(amount.Bytes-amounts[key], 0))
					amounts[key] = amount.Bytes
				}
			}
		}
		if now.Line == 0 {
			continue
		}
		brief := slices.DeleteFunc(slices.Collect(maps.Keys(grown)), func(place ledger.Place) bool {
			return place == now || place.Line == 0 || t.byPlace[place] != nil || grown[place] < trend.SmallestSite
		})
		slices.SortFunc(brief, func(x, y ledger.Place) int { return cmp.Or(cmp.Compare(x.File, y.File), x.Line-y.Line) })
		lines := slices.Compact(slices.Concat([]ledger.Place{before}, brief, []ledger.Place{now}))
		for _, place := range lines {
			t.of(place)
		}
		level := a.Total[at]
		for _, place := range slices.Backward(lines) {
			stage := t.of(place)
			stage.AfterBytes, stage.PeakBytes = int64(level), max(stage.PeakBytes, int64(level))
			level, t.added[place] = level-grown[place], t.added[place]+grown[place]
		}
		if a.Burst[at] >= trend.SmallestSite {
			stage := t.of(finder.of(a.runningAt(at)))
			stage.PeakBytes, stage.AfterBytes = max(stage.PeakBytes, int64(a.level[at])), cmp.Or(stage.AfterBytes, int64(a.Total[at]))
		}
		before = now
	}
	return t.heavy(max(stageShare*a.bytes, trend.SmallestFinding/2))
}

func (t *timeline) heavy(least float64) (heavy []report.Stage) {
	var before int64
	for _, stage := range t.stages {
		moved := max(math.Abs(float64(stage.AfterBytes-before)), float64(stage.PeakBytes-before), t.added[stage.Place])
		if stage.Line > 0 && moved >= least && len(heavy) < maxStages {
			heavy, before = append(heavy, *stage), stage.AfterBytes
		}
	}
	if len(heavy) < 2 {
		return nil
	}
	return heavy
}
