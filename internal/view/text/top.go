package text

import (
	"fmt"
	"slices"
	"strings"

	"whymem/internal/analysis/report"
	"whymem/internal/record"
	"whymem/internal/scrub"
	"whymem/internal/units"
)

// staleAfter is the age, in seconds, from which figures are said to be old. A long run's samples are far apart.
const staleAfter = 5.0

// Live is one moment of a job, as top shows it.
type Live struct {
	// Report may be older than Recording.
	Report    *report.Report
	Recording *record.Recording
	// IsOver is set when nothing more will be recorded. Footer is the last line.
	IsOver bool
	Footer string
}

// topFrame is what the panels of one frame share.
type topFrame struct {
	Live
	*report.Timeline
	width int
	// shown is the sample in the tables, or -1: the latest, or for a job that has ended its peak, since its last moments
	// are teardown. Changes are counted from the sample since, which is span seconds older.
	shown, since int
	span         float64
	hasEnded     bool
}

// Top returns the lines of one frame, which fit a screen of the given size.
func Top(live Live, width, height int, style Style) []string {
	f := topFrame{Live: live, Timeline: live.Report.Timeline(), width: width}
	f.shown, f.hasEnded = len(f.Times)-1, live.IsOver && live.Report.Job.End != report.Running
	if f.hasEnded {
		f.shown = slices.Index(f.Times, f.PeakSeconds)
	}
	f.since, f.span = changeSpan(f.Times[:f.shown+1])
	title, headline, footer := f.title(), f.headline(), &panel{rows: []row{{dim, live.Footer}}}
	gauges, gpus, findings, remarks := f.gauges(), f.gpus(), f.findings(), f.remarks()
	chart, ledger, processes := f.chart(), f.ledger(), f.processes()
	// What matters most gets its lines first, so that a small screen loses the least.
	allocateLines(height, []request{
		{headline, 1}, {gauges, 2}, {title, 1}, {headline, 3}, {gauges, 3}, {findings, 1}, {ledger, 3}, {processes, 3},
		{gpus, 2}, {footer, 1}, {findings, 3}, {ledger, 4}, {chart, 3}, {processes, 4}, {remarks, 1}, {ledger, 5},
		{findings, 4}, {gpus, 4}, {processes, 6}, {ledger, 7}, {gpus, 8}, {findings, 9}, {remarks, 3}, {processes, 10},
		{chart, 6}, {ledger, all}, {findings, all}, {gpus, all}, {remarks, all}, {processes, all},
	})
	p := page{Style: style}
	for _, part := range []*panel{title, headline, chart, gauges, gpus, ledger, processes, findings, remarks, footer} {
		for _, r := range part.shown() {
			p.styled(r.attributes, "%s", screen.Truncate(strings.TrimRight(scrub.Text(r.text), " "), width, ellipsis))
		}
	}
	return strings.Split(strings.TrimSuffix(p.String(), "\n"), "\n")
}

// changeSpan picks a round length of time, at most half of the run, over which to show change.
func changeSpan(times []float64) (since int, span float64) {
	if len(times) == 0 {
		return 0, 0
	}
	const minute, hour = 60, 3600
	end := times[len(times)-1]
	span = end - times[0]
	for _, round := range []float64{2, 5, 10, 30, minute, 5 * minute, 15 * minute, hour, 6 * hour, 24 * hour} {
		if round <= end/2 {
			span = round
		}
	}
	for since+1 < len(times) && times[since+1] <= end-span {
		since++
	}
	return since, span
}

func (f topFrame) state() string {
	job, lasted := f.Report.Job, units.Duration(f.Recording.Duration())
	if job.Attached != nil {
		lasted += " of watching"
	}
	switch {
	case !f.IsOver && job.Attached != nil:
		return "running; watched for " + units.Duration(f.Recording.Duration())
	case !f.IsOver:
		return "running for " + lasted
	case job.End == report.Running:
		return "the recording ended after " + units.Duration(f.Recording.Duration())
	case job.End == report.OOMKilled:
		return "ended: killed for memory after " + lasted
	case job.End == report.StoppedAtLimit:
		return "ended: stopped at its limit after " + lasted
	case job.Signal != "":
		return "ended by " + job.Signal + " after " + lasted
	case job.ExitCode != nil:
		return fmt.Sprintf("ended: exit status %d after %s", *job.ExitCode, lasted)
	default:
		return "ended, status unknown, after " + lasted
	}
}

func (f topFrame) title() *panel {
	const gap = 2
	state := f.state()
	room := f.width - screen.StringWidth(state) - gap
	if room <= 0 {
		return &panel{rows: []row{{bold, state}}}
	}
	command := screen.Truncate(shortCommand(f.Report.Job.Command), room, ellipsis)
	return &panel{rows: []row{{bold, screen.FillRight(command, room+gap) + state}}}
}

func (f topFrame) headline() *panel {
	return &panel{rows: rowsOf(verdictColors[f.Report.Verdict], wrapped(scrub.Text(f.Report.Headline), f.width))}
}

func (f topFrame) findings() *panel {
	findings := &panel{isSpaced: true}
	// Show every heading before any finding's details.
	findings.fit = func(lines int) (rows []row) {
		spare := lines - len(f.Report.Findings)
		shown := detail{remedies: 1}
		if lines == all {
			shown.evidence = 1
		}
		for i, finding := range f.Report.Findings {
			items := first(findingLines(finding, shown), max(spare, 0))
			spare -= len(items)
			rows = append(append(rows, row{bold, heading(i+1, finding)}), rowsOf(plain, items)...)
		}
		return first(rows, lines)
	}
	findings.rows = findings.fit(all)
	return findings
}

func (f topFrame) remarks() *panel {
	var rows []row
	for _, warning := range f.Report.Warnings {
		rows = append(rows, rowsOf(yellow, wrapped(scrub.Text("warning: "+warning), f.width))...)
	}
	for _, note := range f.Report.Notes {
		rows = append(rows, rowsOf(plain, wrapped(scrub.Text("note: "+note), f.width))...)
	}
	return &panel{rows: rows, isSpaced: len(f.Report.Findings) == 0}
}
