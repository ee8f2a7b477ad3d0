package text

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"whymem/internal/analysis/report"
	"whymem/internal/scrub"
	"whymem/internal/units"
)

const (
	// A verdict stays under this many lines, so that it fits a terminal and the tail of a log.
	longestVerdict = 25
	// A second site or holder is shown if it has this share of the finding.
	secondShare = 0.25
	shownParts  = 5
	// longestSource keeps a line of code from wrapping.
	longestSource = 80
	// longestCommand keeps the next commands from burying the verdict.
	longestCommand = 100
)

// detail is how much of each finding is shown. A verdict uses the most that fits.
type detail struct {
	findings, evidence, remedies, notes int
	omitsParts, omitsCharts             bool
}

var details = []detail{
	{findings: 3, evidence: 2, remedies: 2, notes: 3},
	{findings: 3, evidence: 1, remedies: 2, notes: 2},
	{findings: 3, remedies: 1, notes: 1},
	{findings: 2, remedies: 1, notes: 1},
	{findings: 1, remedies: 1, notes: 1},
	{findings: 1, remedies: 1, notes: 1, omitsParts: true},
	{findings: 1, remedies: 1, notes: 1, omitsParts: true, omitsCharts: true},
}

var verdictColors = map[report.Verdict]string{report.Problem: red, report.Healthy: green, report.Inconclusive: yellow}

// Verdict is the claim, the evidence, the remedy and the next command.
func Verdict(r *report.Report, recording string, style Style) string {
	var text string
	for _, shown := range details {
		p := page{Style: style}
		p.verdict(r, recording, shown)
		if text = p.String(); strings.Count(text, "\n") < longestVerdict {
			break
		}
	}
	return text
}

func first[T any](list []T, count int) []T { return list[:min(len(list), count)] }

func (p *page) verdict(r *report.Report, recording string, shown detail) {
	if shown.omitsCharts {
		p.headline(r)
		p.blank()
	} else {
		p.overview(r)
	}
	p.ranks(r, shown.findings+1, 1)
	for i, finding := range first(r.Findings, shown.findings) {
		p.finding(i+1, finding, shown)
	}
	if hidden := r.Findings[min(len(r.Findings), shown.findings):]; len(hidden) > 0 {
		var names []string
		for _, finding := range hidden {
			name := finding.Cause
			if !finding.IsSizeUnknown {
				name += " " + units.Bytes(finding.Bytes)
			}
			names = append(names, name)
		}
		p.line("also: %s", strings.Join(names, ", "))
	}
	host := slices.DeleteFunc(slices.Clone(r.Findings), report.Finding.IsOnGPU)
	if len(host) > 0 && r.UnexplainedBytes >= units.MiB && !host[0].Traits.IsUnexplained {
		p.line("   unexplained: %s", units.Signed(r.UnexplainedBytes))
	}
	if !shown.omitsParts && (len(r.Findings) == 0 || len(host) > 0 && host[0].Traits.IsCapacity) {
		p.parts("its largest parts:", first(r.Footprint, shownParts))
	}
	if shown.omitsCharts || !hasChart(troubledGPU(r)) {
		p.gpuLine(r)
	}
	p.marks(r)
	p.remarks(first(r.Notes, shown.notes), first(r.Warnings, shown.notes))
	p.blank()
	p.styled(dim, "next: %s", strings.Join(nextCommands(r, recording), "    "))
}

func nextCommands(r *report.Report, recording string) []string {
	recording = scrub.ShellLine([]string{recording})
	page := "whymem report --html report.html " + recording
	switch {
	case slices.ContainsFunc(r.Findings, hasRemedy):
		return []string{"whymem fix -- " + pasteable(r.Job.Command), page}
	case len(r.Findings) > 0:
		return []string{"whymem explain " + r.Findings[0].Cause, page}
	default:
		return []string{"whymem report --full " + recording}
	}
}

func hasRemedy(finding report.Finding) bool {
	return slices.ContainsFunc(finding.Remedies, func(remedy report.Remedy) bool { return remedy.ID != nil })
}

// pasteable gives a placeholder for a command that is long, or that would run with a mask in place of a secret.
func pasteable(command []string) string {
	line := scrub.ShellLine(command)
	if line == "" || utf8.RuneCountInString(line) > longestCommand || strings.Contains(line, scrub.Mask) {
		return "COMMAND"
	}
	return line
}

func (p *page) headline(r *report.Report) {
	p.styled(verdictColors[r.Verdict], "whymem: %s", r.Headline)
}

func (p *page) overview(r *report.Report) {
	p.headline(r)
	if len(r.Totals) == 0 {
		return
	}
	job := units.Plural(r.Job.MostProcesses, "process", "processes") + ", " + units.Duration(r.Job.DurationSeconds)
	if len(r.LeadRanks) == 1 {
		job = fmt.Sprintf("rank %d: %s", r.LeadRanks[0], job)
	} else if len(r.LeadRanks) > 1 {
		job = r.Job.Host + ": " + job
	}
	switch code := r.Job.ExitCode; {
	case r.Job.End == report.Running:
		job += " so far"
	case code != nil && *code != 0:
		job += fmt.Sprintf(", exit status %d", *code)
	}
	use := fmt.Sprintf("real use %s; summed RSS %s", units.Bytes(r.PeakBytes), units.Bytes(r.PeakRSSBytes))
	if r.PeakChargedBytes != nil {
		use += "; cgroup " + units.Bytes(*r.PeakChargedBytes)
	}
	var limit string
	if r.Limit != nil {
		limit = fmt.Sprintf("%s counts against %s", units.Bytes(r.Limit.UsedBytes), r.Limit.Phrase())
	}
	p.blank()
	gpu := troubledGPU(r)
	if gpu == nil || slices.ContainsFunc(r.Findings, isOnHost) {
		p.chart(r.Totals, [chartRows]string{job, use, limit})
	} else {
		p.line("%9s  on the host: %s", units.Bytes(r.PeakBytes), job)
	}
	if hasChart(gpu) {
		p.gpuChart(*gpu)
	}
	p.blank()
}

func (p *page) heading(number int, finding report.Finding) {
	amount := units.Bytes(finding.Bytes)
	if finding.IsRise() {
		amount = units.Signed(finding.Bytes)
	}
	cause := finding.Cause
	if finding.IsGuess {
		cause += " (a guess)"
	}
	switch {
	case finding.IsSizeUnknown:
		cause += ", of unknown size"
	case finding.Bytes > 0 || !finding.IsOnGPU(): // a context that could not be made has none
		cause += ", " + amount
	}
	p.styled(bold, "%d. %s: %s", number, cause, finding.Summary)
}

func siteLine(site report.Site) string {
	source := []rune(site.Source)
	if len(source) > longestSource {
		source = append(source[:longestSource-3], []rune("...")...)
	}
	if len(source) == 0 && site.Line > 0 {
		return site.String() + "  in " + site.Function
	}
	return site.String() + "  " + string(source)
}

// viaLine names the library's code that the user's line led to, which is what its maintainer needs.
func viaLine(site report.Site) string {
	if site.Via == nil {
		return ""
	}
	return site.Via.String() + " in " + site.Via.Function
}

func (p *page) labelled(label string, lines []string) {
	for _, line := range lines {
		p.item(label, line)
		label = ""
	}
}

func remedyLines(remedies []report.Remedy) (lines []string) {
	for _, remedy := range remedies {
		line := remedy.Text
		if remedy.ID != nil && !strings.Contains(line, "--remedy") {
			line += "  (--remedy " + *remedy.ID + ")"
		}
		lines = append(lines, line)
	}
	return lines
}

func (p *page) finding(number int, finding report.Finding, shown detail) {
	p.heading(number, finding)
	if sites := finding.Sites; len(sites) > 0 {
		p.item("at", siteLine(sites[0]))
		if via := viaLine(sites[0]); via != "" && shown.evidence > 0 {
			p.item("via", via)
		}
		if len(sites) > 1 && shown.evidence > 0 && float64(sites[1].Bytes) >= secondShare*float64(finding.Bytes) {
			p.item("and", siteLine(sites[1]))
		}
	}
	p.labelled("held", first(finding.Holders, 1))
	evidence := first(finding.Evidence, shown.evidence)
	if finding.IsGuess && len(finding.Evidence) > 0 {
		evidence = finding.Evidence[len(finding.Evidence)-1:] // why it is a guess
	}
	p.labelled("seen", evidence)
	p.labelled("fix", remedyLines(first(finding.Remedies, shown.remedies)))
}

func (p *page) parts(title string, parts []report.Part) {
	if len(parts) > 0 {
		p.styled(bold, "%s", title)
	}
	for _, part := range parts {
		p.line("%9s  %s", units.Bytes(part.Bytes), part.Name)
	}
}

func (p *page) marks(r *report.Report) {
	var said []string
	if steps := r.Steps; steps != nil && steps.BytesPerStep > 0 {
		said = append(said, fmt.Sprintf("%s in each of %s steps", units.Signed(int64(steps.BytesPerStep)), units.Count(steps.Count)))
	}
	for _, phase := range first(r.Phases, shownParts) {
		said = append(said, units.Signed(phase.Bytes)+" in "+phase.Name)
	}
	if len(said) > 0 {
		p.line("marks: %s", strings.Join(said, "; "))
	}
}

func (p *page) remarks(notes, warnings []string) {
	for _, note := range notes {
		p.line("note: %s", note)
	}
	for _, warning := range warnings {
		p.styled(yellow, "warning: %s", warning)
	}
}
