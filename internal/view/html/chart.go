package html

import (
	"cmp"
	"fmt"
	"slices"

	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/report"
	"whymem/internal/units"
)

const (
	// The main chart has about a span for each pixel, and keeps up to six samples of each. The GPUs share theirs.
	ledgerSpans, phaseSpans, gpuSpans = 1000, 500, 1200
	tallChart, shortChart             = 400, 260
	// A line that goes further above the stack than this would flatten it, so it starts switched off.
	farAbove = 4
	// A line is drawn if it ever differs from the total by this share of the peak; less could not be seen.
	visibleShare = 0.01
	// slots is the number of colours and textures that figures.css and paint.js have, and greySlot is the plainest.
	slots, greySlot = 12, 11
)

// chart is a stacked timeline. Its sizes are in KiB, which saves a third of the digits.
type chart struct {
	Index  int    `json:"-"`
	Title  string `json:"-"`
	Height int    `json:"height"`

	Times []float64 `json:"times"`
	End   float64   `json:"end"`
	// Peak is the sample that the legend reads out until another is pointed at.
	Peak int `json:"peak"`
	// Series has the bands from the top down, then the lines.
	Series    []series `json:"series"`
	Total     []int64  `json:"total"`
	Steps     []int64  `json:"steps,omitempty"`
	Processes []int64  `json:"processes,omitempty"`
	Starts    []event  `json:"starts,omitempty"`
	Events    []event  `json:"events,omitempty"`

	kept selection
}

// series is a band, or a line if Line names its style. A limit has a Level in place of Values.
type series struct {
	Name   string  `json:"name"`
	Slot   int     `json:"slot"`
	Line   string  `json:"line,omitempty"`
	Values []int64 `json:"values,omitempty"`
	Level  int64   `json:"level,omitempty"`

	AtPeak int64 `json:"-"`
	IsOff  bool  `json:"-"`
}

// TotalAtPeak is for the legend as it is without JavaScript, as is PeakSeconds.
func (c *chart) TotalAtPeak() int64 { return c.Total[c.Peak] * units.KiB }

func (c *chart) PeakSeconds() float64 { return c.Times[c.Peak] }

// layerSlots keeps each kind of memory in one colour, from report to report. What grows is warm, and the rest cool.
var layerSlots = map[string]int{
	string(ledger.Live): 0, string(ledger.Imported): 2, string(ledger.HeapSlack): 1, string(ledger.Libraries): 6,
	string(ledger.DataFiles): 3, string(ledger.Copied): 5, string(ledger.Shared): 4, string(ledger.ArenaSlack): 7,
	string(ledger.Stacks): 8, string(ledger.LibraryData): 9, string(ledger.PageTables): 10, string(ledger.Unexplained): greySlot,
	string(ledger.Earlier): 2, // it has the imports in it
	"live-tensors":         0, "slack": 1, "context": 2, "unsplit": 6,
}

func newChart(times []float64, end float64, total ledger.Series, layers []report.Layer, kept selection) *chart {
	for _, layer := range layers {
		kept = kept.with(layer.Bytes.PeakIndex())
	}
	c := &chart{
		Height: shortChart, End: milliseconds(max(end, times[len(times)-1])), kept: kept,
		Total: kept.of(total, units.KiB), Peak: slices.Index(kept, total.PeakIndex()),
	}
	for _, at := range kept {
		c.Times = append(c.Times, milliseconds(times[at]))
	}
	return c
}

// stack adds the bands, which are given from the bottom up.
func (c *chart) stack(layers []report.Layer, slotOf func(i int) int) {
	for i, layer := range slices.Backward(layers) {
		if layer.Bytes.Peak() >= units.KiB {
			values := c.kept.of(layer.Bytes, units.KiB)
			c.Series = append(c.Series, series{Name: name(layer.Name), Slot: slotOf(i), Values: values, AtPeak: values[c.Peak] * units.KiB})
		}
	}
}

func (c *chart) stackByKey(layers []report.Layer) {
	c.stack(layers, func(i int) int { return layerSlots[layers[i].Key] })
}

func (c *chart) isFarAbove(kibibytes int64) bool {
	return kibibytes > farAbove*max(slices.Max(c.Total), 1)
}

func (c *chart) addLine(name, style string, bytes ledger.Series) *series {
	values := c.kept.of(bytes, units.KiB)
	c.Series = append(c.Series, series{
		Name: name, Line: style, Values: values, AtPeak: values[c.Peak] * units.KiB, IsOff: c.isFarAbove(slices.Max(values)),
	})
	return &c.Series[len(c.Series)-1]
}

func (c *chart) addLimit(name string, bytes int64, isReached bool) {
	if level := bytes / units.KiB; level > 0 {
		c.Series = append(c.Series, series{Name: name, Line: "limit", Level: level, AtPeak: bytes, IsOff: !isReached && c.isFarAbove(level)})
	}
}

// withGapsFilled carries the last reading over the samples that have none.
func withGapsFilled(readings ledger.Series) ledger.Series {
	readings = slices.Clone(readings)
	var last float64
	for i := range readings {
		last = cmp.Or(max(readings[i], 0), last)
		readings[i] = last
	}
	return readings
}

func ledgerChart(r *report.Report) *chart {
	timeline := r.Timeline()
	if len(timeline.Times) == 0 {
		return nil
	}
	kept := downsample(ledgerSpans, timeline.Total, timeline.WithBursts, timeline.SummedRSS, timeline.AgainstLimit, timeline.Charged).with(timeline.PeakSample)
	c := newChart(timeline.Times, r.Job.DurationSeconds, timeline.Total, timeline.Layers, kept)
	c.Title, c.Height, c.Peak = "The job's memory by kind", tallChart, slices.Index(c.kept, timeline.PeakSample)
	c.Steps, c.Starts, c.Events = c.kept.of(timeline.Steps, 1), startsOf(timeline), actionsOf(timeline)
	if len(timeline.Processes) > 1 {
		c.Processes = c.kept.of(timeline.ProcessCounts(), 1)
	}
	c.stackByKey(timeline.Layers)
	// A burst too small to see is still listed if the verdict's peak would otherwise be nowhere in the legend.
	if isSeen := timeline.WithBursts.DiffersFrom(timeline.Total, visibleShare); isSeen || units.Bytes(r.PeakBytes) != units.Bytes(c.TotalAtPeak()) {
		c.addLine("peak between samples", "burst", timeline.WithBursts).IsOff = !isSeen
	}
	c.addLine("summed RSS", "rss", timeline.SummedRSS)
	if timeline.Charged != nil {
		c.addLine("the cgroup's charge", "charged", withGapsFilled(timeline.Charged))
	}
	if limit := r.Limit; limit != nil {
		isReached := r.Job.OutOfMemory
		if timeline.AgainstLimit.DiffersFrom(timeline.SummedRSS, visibleShare) {
			c.addLine("what the limit counts", "counted", timeline.AgainstLimit).IsOff = !isReached && c.isFarAbove(limit.Bytes/units.KiB)
		}
		c.addLimit(limit.Name(), limit.Bytes, isReached)
	}
	return c
}

// phaseChart stacks what each phase allocated and the job still holds.
func phaseChart(r *report.Report) *chart {
	timeline := r.Timeline()
	layers := slices.Clone(first(timeline.Phases, greySlot))
	total, rest := make(ledger.Series, len(timeline.Times)), make(ledger.Series, len(timeline.Times))
	for i, phase := range timeline.Phases {
		total.Add(phase.Bytes)
		if i >= greySlot {
			rest.Add(phase.Bytes)
		}
	}
	if total.Peak() < units.KiB {
		return nil
	}
	// The earliest lies lowest, so that a later one does not lift it.
	begins := func(layer report.Layer) int {
		return slices.IndexFunc(layer.Bytes, func(b float64) bool { return b > 0 })
	}
	slices.SortStableFunc(layers, func(a, b report.Layer) int { return cmp.Compare(begins(a), begins(b)) })
	layers = append(layers, report.Layer{Name: fmt.Sprint(len(timeline.Phases)-len(layers), " more"), Bytes: rest})
	c := newChart(timeline.Times, r.Job.DurationSeconds, total, layers, downsample(phaseSpans, total))
	c.Title, c.Steps = "The job's memory by phase", c.kept.of(timeline.Steps, 1)
	c.stack(layers, func(i int) int { return i % slots })
	return c
}
