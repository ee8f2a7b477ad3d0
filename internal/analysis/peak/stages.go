package peak

import (
	"cmp"
	"maps"
	"math"
	"slices"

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

// stageOf is the line of a stack in the innermost function that runs only once, or the zero place.
func (a *analysis) stageOf(id record.StackID) (stage ledger.Place) {
	for _, frame := range a.Frames.Stack(id) {
		if frame.IsUser() {
			if stage = ledger.PlaceOf(frame); !frame.IsSingle {
				break
			}
		}
	}
	return stage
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
	accounts, places := a.Select(ledger.Live, ledger.Imported), map[*ledger.Account]ledger.Place{}
	for _, account := range accounts {
		places[account] = a.stageOf(account.Stack)
	}
	var before ledger.Place
	for at := 1; at < len(a.Times); at++ {
		now, grown := a.stageOf(a.Running(at)), map[ledger.Place]float64{}
		if now.Line == 0 {
			continue
		}
		for _, account := range accounts {
			grown[places[account]] += max(account.Bytes[at]-account.Bytes[at-1], 0)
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
			stage := t.of(a.stageOf(a.runningAt(at)))
			stage.PeakBytes, stage.AfterBytes = max(stage.PeakBytes, int64(a.level[at])), cmp.Or(stage.AfterBytes, int64(a.Total[at]))
		}
		before = now
	}
	return t.heavy(max(stageShare*a.bytes(), trend.SmallestFinding/2))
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
