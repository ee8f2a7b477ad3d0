package svg

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"whymem/internal/analysis/compare"
	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/report"
	"whymem/internal/limit"
	"whymem/internal/scrub"
	"whymem/internal/units"
	"whymem/internal/view/wording"
)

// overlayRight leaves room for the runs' numbers.
const overlayRight = width - margin - 22

func plotOverlay(runs []compare.Input) string {
	c, labels := &canvas{}, wording.RunLabels(runs)
	var seconds, peak, gpuPeak float64
	var host, gpus []ledger.Track
	var limits []limit.Limit
	subtitle := scrub.ShellLine(runs[0].Report.Job.Command)
	for _, run := range runs {
		r, timeline := run.Report, run.Report.Timeline()
		host, gpus = append(host, ledger.Track{Times: timeline.Times, Bytes: timeline.WithBursts}), append(gpus, timeline.OnGPUs())
		seconds, peak = max(seconds, r.Job.DurationSeconds), max(peak, timeline.WithBursts.Peak())
		gpuPeak = max(gpuPeak, gpus[len(gpus)-1].Bytes.Peak())
		// The lines are each job's total, which says nothing of how near it was to a limit that counts otherwise.
		if l := r.Limit; l != nil && (l.Counts == limit.Unreclaimable || l.Counts == limit.PSS) && !slices.Contains(limits, l.Limit) {
			limits = append(limits, l.Limit)
		}
		if !slices.Equal(r.Job.Command, runs[0].Report.Job.Command) {
			subtitle = "the whole job, with each page counted once"
		}
	}
	title, top := fmt.Sprintf("memory of %d runs", len(runs)), peak
	for _, applied := range limits {
		top = max(top, scaleFor(peak, float64(applied.Bytes)))
	}
	c.heading(title, subtitle)
	var hostTitle string
	if gpuPeak > 0 {
		hostTitle = "host"
	}
	p := c.panel(hostTitle, overlayRight, tall, seconds, top)
	for _, applied := range limits {
		p.limit(float64(applied.Bytes), applied.Phrase())
	}
	p.numberedLines(host)
	if gpuPeak > 0 {
		c.panel("all GPUs together", overlayRight, low, seconds, gpuPeak).numberedLines(gpus)
	}
	c.runTable(runs, labels)
	return c.document("whymem: "+title, strings.Join(labels, "; "))
}

// numberedLines also numbers each line, so that it can be told without colour, and where a saw-tooth hides its dashes.
func (p *panel) numberedLines(tracks []ledger.Track) {
	type tag struct {
		number int
		x, y   float64
	}
	var tags []tag
	for i, track := range tracks {
		if len(track.Times) == 0 {
			continue
		}
		p.line(track, seriesPen(i))
		at := badgeSample(track)
		tags = append(tags, tag{i, p.xOf(track.Times[at]), p.yOf(track.Bytes[at])})
	}
	slices.SortStableFunc(tags, func(a, b tag) int { return cmp.Compare(b.x, a.x) })
	for i := range tags {
		t := &tags[i]
		covers := func(other tag) bool { return max(other.x-t.x, t.x-other.x, other.y-t.y, t.y-other.y) < 2*badgeRadius+1 }
		for t.x > plotLeft && slices.ContainsFunc(tags[:i], covers) {
			t.x--
			track := tracks[t.number]
			t.y = p.yOf(track.Bytes[max(track.Index((t.x-plotLeft)/(p.right-plotLeft)*p.seconds), 0)])
		}
		p.badge(t.x, t.y, t.number)
	}
}

// badgeSample is the median sample late in the run: a number there hides no peak, and the lines have not yet met at exit.
func badgeSample(track ledger.Track) int {
	const fromShare, toShare = 0.7, 0.85
	end := track.Times[len(track.Times)-1]
	from := max(track.Index(fromShare*end), 0)
	late := track.Bytes[from : max(track.Index(toShare*end), from)+1]
	return from + max(slices.Index(late, slices.Sorted(slices.Values(late))[len(late)/2]), 0)
}

const badgeRadius = 8.0

func (c *canvas) badge(x, y float64, run int) {
	c.element(`<circle class="page" fill="#fff" cx="%.1f" cy="%.1f" r="%g"/>`, x, y, badgeRadius)
	c.element(`<circle cx="%.1f" cy="%.1f" r="%g"%s/>`, x, y, badgeRadius, pen{seriesPen(run).class, 1.5, ""}.attributes())
	c.text(x, y+3.7, strong+centered+` font-size="10.5"`, fmt.Sprint(run+1))
}

// runTable is the legend, with each run's figures.
func (c *canvas) runTable(runs []compare.Input, labels []string) {
	const labelLeft, figureWidth, verdictWidth, rowHeight = margin + 72, 68, 200, lineHeight + 2
	header := []string{"peak", "growth"}
	hasGPU := slices.ContainsFunc(runs, func(run compare.Input) bool { return len(run.Report.GPUs) > 0 })
	if hasGPU {
		header = append(header, "GPU peak")
	}
	verdictLeft := width - margin - verdictWidth
	figuresLeft := verdictLeft - 18 - figureWidth*float64(len(header))
	row := func(style, label string, figures []string, verdict string) {
		c.text(labelLeft, c.y, style, truncated(label, figuresLeft-labelLeft))
		for i, figure := range figures {
			c.text(figuresLeft+figureWidth*float64(i+1), c.y, style+fromRight, figure)
		}
		c.text(verdictLeft, c.y, style, truncated(verdict, verdictWidth))
	}
	c.y += rowHeight
	row(soft, "run", header, "verdict")
	for i, run := range runs {
		c.y += rowHeight
		c.rule(margin, c.y-4, margin+44, c.y-4, seriesPen(i))
		c.badge(margin+56, c.y-4, i)
		figures := []string{units.Bytes(run.Report.PeakBytes), units.Bytes(run.Report.GrowthBytes)}
		if run.Report.Verdict == report.Inconclusive {
			figures[1] = "unknown"
		}
		if hasGPU {
			figures = append(figures, gpuPeak(run.Report))
		}
		row(plain, labels[i], figures, verdictOf(run.Report))
	}
	for i, run := range runs {
		for _, warning := range run.Report.Warnings {
			c.remark(fmt.Sprintf("warning: run %d: %s", i+1, warning))
		}
	}
}

func gpuPeak(r *report.Report) string {
	switch {
	case len(r.GPUs) == 0:
		return "none"
	case r.GPUPeakBytes == nil:
		return "unknown"
	case slices.ContainsFunc(r.GPUs, func(gpu report.GPU) bool { return gpu.IsPartial }):
		return "≥ " + units.Bytes(*r.GPUPeakBytes)
	default:
		return units.Bytes(*r.GPUPeakBytes)
	}
}

func verdictOf(r *report.Report) string {
	words := report.Causes(r.Findings)
	if r.Job.OutOfMemory {
		words = slices.Insert(words, 0, "out of memory")
	}
	const shown = 2
	if len(words) > shown {
		words = []string{words[0], fmt.Sprintf("and %d more", len(words)-1)}
	}
	return cmp.Or(strings.Join(words, ", "), string(r.Verdict))
}
