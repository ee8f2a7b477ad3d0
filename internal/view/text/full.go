package text

import (
	"slices"
	"strings"

	"whymem/internal/analysis/report"
	"whymem/internal/scrub"
	"whymem/internal/units"
	"whymem/internal/view/textchart"
	"whymem/internal/view/wording"
)

const (
	fullParts  = 15
	fullFrames = 12
)

// Full is the verdict with every site, holder and note, and the footprint.
func Full(r *report.Report, style Style) string {
	p := page{Style: style}
	p.headline(r)
	p.overview(r)
	p.ranks(r, len(r.RankGroups), len(r.Nodes))
	for i, finding := range r.Findings {
		p.fullFinding(i+1, finding)
		p.blank()
	}
	for _, gpu := range r.GPUs {
		title, lines := textchart.Device(gpu)
		p.styled(bold, "%s", title)
		p.lines("", lines)
		if gpu.Peak != nil {
			p.fullDevicePeak(gpu)
		}
		p.blank()
	}
	p.earlier(r, fullParts)
	p.fullPeak(r)
	p.parts("by native library, pages and allocations:", first(r.Libraries, fullParts))
	p.parts("by kind of memory:", r.Accounts)
	p.blank()
	p.line("command: %s", scrub.ShellLine(r.Job.Command))
	p.line("growth: %s, of which %s is unexplained", units.Bytes(r.GrowthBytes), units.Bytes(r.UnexplainedBytes))
	if r.Census.Count > 0 {
		p.line("heap census: %s", wording.CensusCost(r.Census))
	}
	p.lines("", wording.Marks(r))
	p.remarks(r.Notes, r.Warnings)
	return p.String()
}

func (p *page) fullFinding(number int, finding report.Finding) {
	p.styled(bold, "%s", heading(number, finding))
	if finding.BytesPerSecond > 0 {
		p.item("rate", units.Rate(finding.BytesPerSecond))
	}
	var sites, stack []string
	for _, site := range finding.Sites {
		sites = append(sites, siteLine(site)+"  ("+units.Bytes(site.Bytes)+")")
	}
	if len(finding.Sites) > 0 {
		largest := finding.Sites[0]
		stack = first(wording.NativeStack(largest), fullFrames)
		for _, frame := range slices.Backward(largest.Stack[max(len(largest.Stack)-fullFrames, 0):]) {
			stack = append(stack, frame.String()+" in "+frame.Function)
		}
	}
	p.item("at", sites...)
	p.item("stack", stack...)
	p.item("kept", keptLines(finding)...)
	for _, pin := range finding.PinnedBy {
		p.item("pins", siteLine(pin.Site), wording.Pin(pin))
	}
	var held []string
	for i, holder := range finding.Holders {
		held = append(held, strings.TrimSpace(holder+"  "+wording.HolderFigures(finding, i)))
	}
	p.item("held", held...)
	p.item("seen", finding.Evidence...)
	p.item("fix", wording.Remedies(finding.Remedies)...)
}
