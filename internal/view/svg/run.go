// Package svg plots one run as its stacked ledger, or several as a line each. The picture has no script, and needs
// nothing from outside.
package svg

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"whymem/internal/analysis/compare"
	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/report"
	"whymem/internal/limit"
	"whymem/internal/record"
	"whymem/internal/scrub"
	"whymem/internal/units"
	"whymem/internal/view/wording"
)

const (
	// The legend of one run lies to the right of its plot.
	legendLeft = width - margin - 256
	plotRight  = legendLeft - 22
	// The plot with the largest finding is the tall one.
	tall, low = 300.0, 170.0
	// A layer or a difference under this share of the peak is a pixel or two.
	visibleShare = 0.01
	// More GPUs than this share one plot.
	maxStackedGPUs = 2
)

// Write plots the runs, of which there is at least one.
func Write(out io.Writer, runs []compare.Input) error {
	var picture string
	if len(runs) == 1 {
		picture = plotRun(runs[0].Report)
	} else {
		picture = plotOverlay(runs)
	}
	_, err := io.WriteString(out, picture)
	return err
}

func size(bytes float64) string { return units.Bytes(int64(bytes)) }

func plotRun(r *report.Report) string {
	c, timeline := &canvas{}, r.Timeline()
	command := scrub.ShellLine(r.Job.Command)
	if remedies := r.Job.Remedies; len(remedies) > 0 {
		command += ", with --remedy " + strings.Join(remedies, ",")
	}
	c.heading(r.Headline, command)
	if len(timeline.Times) > 0 {
		hostHeight, gpuHeight := tall, low
		if len(r.Findings) > 0 && r.Findings[0].IsOnGPU() {
			hostHeight, gpuHeight = low, tall
		}
		c.host(r, hostHeight)
		c.gpus(r, gpuHeight)
		c.y += 4
	}
	const shownFindings = 3
	for i, finding := range r.Findings[:min(len(r.Findings), shownFindings)] {
		c.y += lineHeight
		c.text(margin, c.y, plain, truncated(findingLine(i+1, finding), width-2*margin))
	}
	for _, warning := range r.Warnings {
		c.remark("warning: " + warning)
	}
	return c.document("whymem: "+r.Headline, command)
}

func findingLine(number int, finding report.Finding) string {
	line := fmt.Sprintf("%d. %s", number, wording.Finding(finding))
	if len(finding.Sites) > 0 {
		line += ", at " + finding.Sites[0].String()
	}
	return line
}

func (c *canvas) host(r *report.Report, height float64) {
	timeline, title := r.Timeline(), ""
	if len(timeline.GPUs) > 0 {
		title = "host"
	}
	top := max(timeline.WithBursts.Peak(), timeline.SummedRSS.Peak(), timeline.Charged.Peak(), timeline.AgainstLimit.Peak())
	if r.Limit != nil {
		top = scaleFor(top, float64(r.Limit.Bytes))
	}
	track := func(series ledger.Series) ledger.Track { return ledger.Track{Times: timeline.Times, Bytes: series} }
	p := c.panel(title, plotRight, height, r.Job.DurationSeconds, top)
	l := p.stack(track(timeline.Total), timeline.Layers, timeline.PeakSeconds)
	l.title("at the most", "")
	if timeline.WithBursts.DiffersFrom(timeline.Total, visibleShare) {
		l.line(p, track(timeline.WithBursts), burstPen, "with peaks between samples")
	}
	l.line(p, track(timeline.SummedRSS), rssPen, "summed RSS, as in top")
	if timeline.Charged != nil {
		l.line(p, track(timeline.Charged), chargePen, "the cgroup's charge")
	}
	isOnScale := r.Limit != nil && l.limit(p, r.Limit.Bytes, r.Limit.Phrase())
	if isOnScale && r.Limit.Counts != limit.SummedRSS && timeline.AgainstLimit.DiffersFrom(timeline.WithBursts, visibleShare) {
		l.line(p, track(timeline.AgainstLimit), countsPen, "what the limit counts")
	}
	p.actions(timeline.Actions, l)
}

var actionKinds = []struct {
	did  record.ActionKind
	name string
}{
	{record.Relieved, "asked to collect and trim"}, {record.Interrupted, "interrupted"},
	{record.Signaled, "told to stop"}, {record.Killed, "killed by whymem"},
}

// actions marks the first of each kind with a letter, since they can be too close together for words.
func (p *panel) actions(actions []record.Action, l *legend) {
	letter, free := 'a', 0.0
	for _, kind := range actionKinds {
		if at := slices.IndexFunc(actions, func(action record.Action) bool { return action.Did == kind.did }); at >= 0 {
			x := p.xOf(actions[at].Time)
			p.rule(x, p.top, x, p.bottom, actionPen)
			free = max(x, free+10)
			p.text(free, p.top-4, strong+centered, string(letter))
			l.text(legendLeft+11, l.y, strong+centered, string(letter))
			l.row(kind.name, units.Duration(actions[at].Time))
			letter++
		}
	}
}
