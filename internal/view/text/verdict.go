package text

import (
	"cmp"
	"slices"
	"strings"

	"whymem/internal/analysis/report"
	"whymem/internal/units"
	"whymem/internal/view/textchart"
	"whymem/internal/view/wording"
)

const (
	// A verdict stays under this many lines, so that it fits a terminal and the tail of a log.
	longestVerdict = 25
	shownParts     = 5
)

// detail is how much of each finding is shown. A verdict uses the most that fits.
type detail struct {
	findings, evidence, remedies, notes, parts int
	omitsCharts                                bool
}

var details = []detail{
	{findings: 3, evidence: 2, remedies: 2, notes: 3, parts: shownParts},
	{findings: 3, evidence: 1, remedies: 2, notes: 2, parts: 4},
	{findings: 3, remedies: 1, notes: 1, parts: 3},
	{findings: 2, remedies: 1, notes: 1, parts: 3},
	{findings: 1, remedies: 1, notes: 1, parts: 2},
	{findings: 1, remedies: 1, notes: 1},
	{findings: 1, remedies: 1, notes: 1, omitsCharts: true},
}

var verdictColors = map[report.Verdict]string{report.Problem: red, report.Healthy: green, report.Inconclusive: yellow}

// Verdict is the claim, the evidence, the remedy and the next command.
func Verdict(r *report.Report, recording string, style Style) string {
	p := page{Style: style}
	p.headline(r)
	return p.String() + verdictBody(r, recording, style)
}

// verdictBody is all but the headline.
func verdictBody(r *report.Report, recording string, style Style) (body string) {
	for _, shown := range details {
		p := page{Style: style}
		p.verdict(r, recording, shown)
		body = p.String()
		if 1+strings.Count(body, "\n") < longestVerdict {
			break
		}
	}
	return body
}

func (p *page) headline(r *report.Report) {
	p.styled(verdictColors[r.Verdict], "whymem: %s", r.Headline)
}

func (p *page) overview(r *report.Report) {
	if lines := textchart.Overview(r); len(lines) > 0 {
		p.blank()
		p.lines("", lines)
		p.blank()
	}
}

func first[T any](list []T, count int) []T { return list[:min(len(list), count)] }

func (p *page) verdict(r *report.Report, recording string, shown detail) {
	if shown.omitsCharts {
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
	host := r.HostFindings()
	if len(host) > 0 && r.UnexplainedBytes >= units.MiB && !host[0].Traits.IsUnexplained {
		p.line("   unexplained: %s", units.Signed(r.UnexplainedBytes))
	}
	// A job on a GPU is more often short of that, so the host's peak gives way first.
	device := r.LeadingGPU()
	if shown.parts > 0 && wording.IsAboutPeak(r) && (device == nil || len(host) > 0 || shown.parts == shownParts && r.PeakBytes > *cmp.Or(device.PeakBytes, new(int64))) {
		p.peak(r, shown)
	}
	p.earlier(r, min(shown.parts, shown.findings))
	if shown.omitsCharts || !r.ProblemGPU().HasUsage() {
		p.gpuLine(r)
	}
	if device != nil && (device.IsAtFailure || len(r.Findings) == 0 && shown.parts > 0) {
		p.devicePeak(*device, shown, len(r.Findings) > 0)
	}
	p.lines("", wording.Marks(r))
	p.remarks(first(r.Notes, shown.notes), first(r.Warnings, shown.notes))
	p.blank()
	p.styled(dim, "next: %s", strings.Join(nextCommands(r, recording), "    "))
}

func (p *page) parts(title string, parts []report.Part) {
	if len(parts) > 0 {
		p.styled(bold, "%s", title)
	}
	for _, part := range parts {
		p.line("%9s  %s", units.Bytes(part.Bytes), part.Name)
	}
}

func (p *page) remarks(notes, warnings []string) {
	p.lines("note: ", notes)
	for _, warning := range warnings {
		p.styled(yellow, "warning: %s", warning)
	}
}

// gpuLine sums up the job's use of GPUs in one line.
func (p *page) gpuLine(r *report.Report) {
	gpus := slices.DeleteFunc(slices.Clone(r.GPUs), func(gpu report.GPU) bool { return len(gpu.Processes) == 0 })
	switch {
	case len(gpus) == 1:
		p.line("gpu: %s", strings.TrimSuffix(wording.GPUPeak(gpus[0])+" on "+gpus[0].Name+": "+strings.Join(wording.GPUAccounts(gpus[0].Ledger), ", "), ": "))
	case len(gpus) > 1 && r.GPUPeakBytes == nil:
		p.line("gpu: an unknown amount on %d GPUs", len(gpus))
	case len(gpus) > 1:
		p.line("gpu: %s on %d GPUs; the most is %s on %s", wording.Size(r.GPUPeakBytes), len(gpus), wording.GPUPeak(gpus[0]), gpus[0].Name)
	}
}

func (p *page) ranks(r *report.Report, maxGroups, maxNodes int) {
	p.lines("", wording.RankLines(r, maxGroups, maxNodes))
	if len(r.RankGroups) > 0 {
		p.blank()
	}
}
