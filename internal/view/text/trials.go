package text

import (
	"fmt"
	"slices"
	"strings"

	"whymem/internal/analysis/report"
	"whymem/internal/analysis/trial"
	"whymem/internal/scrub"
	"whymem/internal/units"
)

const shownRemaining = 3

var (
	answerColors = map[trial.Answer]string{
		trial.UseRemedy: green, trial.UseVariant: green, trial.Healthy: green, trial.NothingWorks: red,
		trial.JobFailed: red, trial.Inconclusive: yellow, trial.Interrupted: yellow,
	}
	outcomeWords = map[trial.Outcome]string{
		trial.Works: "works", trial.Partial: "helps in part", trial.Lower: "lower", trial.Same: "no clear difference",
		trial.Unproven: "unproven", trial.Worse: "worse",
	}
)

// Trials is the answer, the table that proves it, what is left to do in the code, and last the line to paste.
func Trials(result trial.Result, style Style) string {
	p := page{Style: style}
	p.styled(answerColors[result.Answer], "whymem: %s", result.Headline)
	if len(result.Trials) == 0 {
		return p.String()
	}
	p.blank()
	p.table("", trialRows(result))
	p.failures(result.Trials)
	p.remaining(result)
	p.blank()
	for _, missing := range result.Unavailable {
		p.line("not tried: %s", missing.Reason)
	}
	p.remarks(result.Notes, result.Warnings)
	p.styled(dim, "next: %s", afterTrials(result))
	p.howToRun(result)
	return p.String()
}

func trialRows(result trial.Result) [][]string {
	rows := [][]string{{"", "runs", "peak", "range", "summed RSS", "growth", "GPU peak", "time", ""}}
	if result.Load != nil {
		rows[0][slices.Index(rows[0], "time")] = "load time"
	}
	hasRange, hasGPU := false, false
	for _, row := range result.Trials {
		var spread string
		if len(row.Runs) > 1 {
			spread, hasRange = units.Range(row.MinPeakBytes, row.MaxPeakBytes), true
		}
		onGPU := "?"
		if row.GPUPeakBytes != nil {
			onGPU, hasGPU = units.Bytes(*row.GPUPeakBytes), true
		}
		rows = append(rows, []string{
			row.Name, fmt.Sprint(len(row.Runs)), units.Bytes(row.PeakBytes), spread, units.Bytes(row.PeakRSSBytes),
			units.Bytes(row.GrowthBytes), onGPU, timeCell(row), outcomeCell(row),
		})
	}
	if !result.HasMappedFiles() {
		withoutColumn(rows, "summed RSS")
	}
	if !hasGPU {
		withoutColumn(rows, "GPU peak")
	}
	if !hasRange {
		withoutColumn(rows, "range")
	}
	return rows
}

func timeCell(row trial.Row) string {
	switch {
	case row.Outcome == trial.Untreated:
		return units.Duration(row.Seconds)
	case row.TimeRatio == nil:
		return "?"
	default:
		return fmt.Sprintf("%.2fx", *row.TimeRatio)
	}
}

func outcomeCell(row trial.Row) string {
	run, hasFailed := row.Failure()
	switch {
	case hasFailed && row.Outcome == trial.Fails:
		return "fails: " + run.Failure
	case hasFailed:
		return run.Failure
	case row.IsBest && row.Variant != nil:
		return outcomeWords[row.Outcome] + "; the best variant"
	case row.IsBest:
		return outcomeWords[row.Outcome] + "; the best remedy"
	default:
		return outcomeWords[row.Outcome]
	}
}

// failures shows the end of each failed trial's output. Where several end alike, as when the job cannot be repeated,
// once is enough.
func (p *page) failures(rows []trial.Row) {
	var shown [][]string
	show := func(title, log string, tail []string) {
		if len(tail) > 0 && !slices.ContainsFunc(shown, func(other []string) bool { return slices.Equal(other, tail) }) {
			p.blank()
			p.styled(bold, "%s%s:", title, log)
			p.lines("   ", tail)
			shown = append(shown, tail)
		}
	}
	for _, row := range rows {
		switch run, _ := row.Failure(); {
		case run.End != trial.Failed:
		case run.Load == nil:
			show(row.Name+" failed; the end of ", run.Log, run.Tail)
		default:
			show(row.Name+" failed; the service's output ends like this, in ", run.Log, run.Tail)
			show(row.Name+" failed; the load's output ends like this, in ", run.Load.Log, run.Load.Tail)
		}
	}
}

// remaining shows where the code must change, without the remedies that have just been tried.
func (p *page) remaining(result trial.Result) {
	if len(result.Remaining) == 0 {
		return
	}
	p.blank()
	if result.Answer != trial.NothingWorks {
		p.line("this is left:")
	}
	wasTried := func(remedy report.Remedy) bool {
		return remedy.ID != nil && slices.ContainsFunc(result.Trials, func(row trial.Row) bool { return slices.Contains(row.Remedies, *remedy.ID) })
	}
	for i, finding := range first(result.Remaining, shownRemaining) {
		finding.Remedies = slices.DeleteFunc(slices.Clone(finding.Remedies), wasTried)
		if len(finding.Remedies) > 0 {
			finding.Remedies[0].Text = strings.TrimPrefix(finding.Remedies[0].Text, "or ")
		}
		p.finding(i+1, finding, details[1])
	}
}

// afterTrials is the command that tells more: a diff with the best trial, or else the untreated job's report.
func afterTrials(result trial.Result) string {
	untreated := result.Trials[0].Runs[0].Recording
	if at := slices.IndexFunc(result.Trials, func(row trial.Row) bool { return row.IsBest }); at >= 0 {
		return scrub.ShellLine([]string{"whymem", "diff", untreated, result.Trials[at].Runs[0].Recording})
	}
	return scrub.ShellLine([]string{"whymem", "report", "--full", untreated})
}

func (p *page) howToRun(result trial.Result) {
	for _, equivalent := range result.WithoutWhymem {
		p.blank()
		p.line("%s without whymem:", equivalent.ID)
		p.lines("   ", equivalent.Lines)
	}
	if result.Line == "" {
		return
	}
	p.blank()
	if strings.Contains(result.Line, scrub.Mask) {
		p.line("run it like this, with your secrets in place of %s:", scrub.Mask)
	} else {
		p.line("run it like this:")
	}
	p.styled(bold, "   %s", result.Line)
}
