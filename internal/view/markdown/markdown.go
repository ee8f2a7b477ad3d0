// Package markdown renders a report as text to paste into a GitHub issue.
package markdown

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"whymem/internal/analysis/report"
	"whymem/internal/scrub"
	"whymem/internal/units"
	"whymem/internal/view/textchart"
	"whymem/internal/view/wording"
)

// GitHub takes 65,536 characters in an issue. This many bytes leave room for the reporter's own words.
const longest = 60_000

// detail is how much is shown: of findings and GPUs, of each short list and each folded one, and of a line.
type detail struct{ sections, items, rows, lineLength int }

// details ends with one that fits whatever the job's text is.
var details = []detail{{12, 8, 40, 600}, {6, 4, 20, 300}, {3, 2, 8, 160}, {1, 1, 4, 100}}

// Report uses the most detail that fits in an issue.
func Report(r *report.Report) string {
	var rendered string
	for _, shown := range details {
		p := page{detail: shown}
		p.report(r)
		rendered = strings.TrimSuffix(p.String(), "\n")
		if len(rendered) <= longest {
			break
		}
	}
	return rendered
}

func first[T any](list []T, count int) []T { return list[:min(len(list), count)] }

// some says so when it leaves lines out.
func some(lines []string, count int) []string {
	if len(lines) <= count {
		return lines
	}
	return append(lines[:count:count], fmt.Sprintf("(and %d more)", len(lines)-count))
}

func (p *page) report(r *report.Report) {
	p.block("### whymem: " + p.prose(r.Headline))
	if len(r.Job.Command) > 0 {
		p.fenced("sh", []string{scrub.ShellLine(r.Job.Command)})
	}
	if charts := textchart.Overview(r); len(charts) > 0 {
		p.fenced("text", charts)
	}
	for i, finding := range first(r.Findings, p.sections) {
		p.finding(i+1, finding)
	}
	if hidden := len(r.Findings) - p.sections; hidden > 0 {
		p.block(fmt.Sprintf("`whymem report --full` has %s.", units.Plural(hidden, "more finding", "more findings")))
	}
	p.remarks(r)
	p.gpus(r.GPUs)
	p.folded("Footprint: the job at its largest", slices.Concat(
		p.parts("by import and by call:", r.Footprint), p.parts("by native library:", r.Libraries),
		p.parts("by kind of memory:", r.Accounts)))
	p.folded("Versions and environment", p.environment(r))
}

func (p *page) finding(number int, finding report.Finding) {
	p.block("#### " + fmt.Sprint(number, ". ") + p.prose(wording.Finding(finding)))
	var items []string
	add := func(label string, lines []string, render func(string) string) {
		for _, line := range first(lines, p.items) {
			items = append(items, "- **"+label+"** "+render(line))
		}
	}
	for _, site := range first(finding.Sites, p.items) {
		items = append(items, p.site(site, len(finding.Sites) > 1)...)
	}
	for _, pin := range first(finding.PinnedBy, p.items) {
		items = append(items, "- **Pinned by** "+p.code(pin.String())+": "+p.prose(wording.Pin(pin)))
	}
	if call := finding.KeptBy; call != nil {
		items = append(items, "- **Kept by** "+p.code(wording.NativeCaller(*call))+", called at "+p.code(call.String())+": "+p.code(call.Source))
	}
	for i, holder := range first(finding.Holders, p.items) {
		items = append(items, strings.TrimSpace("- **Held by** "+p.code(holder)+" "+wording.HolderFigures(finding, i)))
	}
	if finding.Owner != nil {
		items = append(items, "- **Package:** "+p.code(finding.Owner.Package+"=="+finding.Owner.Version))
	}
	if finding.BytesPerSecond > 0 {
		rate := units.Rate(finding.BytesPerSecond)
		if finding.BytesPerStep != nil {
			rate += ", or " + units.Bytes(int64(*finding.BytesPerStep)) + " a step"
		}
		items = append(items, "- **Rate:** "+rate)
	}
	add("Seen:", finding.Evidence, p.prose)
	add("Fix:", wording.Remedies(finding.Remedies), p.prose)
	p.block(items...)
	if finding.KeptBy != nil {
		p.folded("The call that kept them, innermost first", p.stack(*finding.KeptBy))
	}
	for _, pin := range first(finding.PinnedBy, 1) {
		p.folded("Stack of the blocks that pin it, innermost call first", p.stack(pin.Site))
	}
	if len(finding.Sites) > 0 && len(finding.Sites[0].Stack)+len(finding.Sites[0].NativeStack) > 1 {
		p.folded("Stack, innermost call first", p.stack(finding.Sites[0]))
	}
}

func (p *page) site(site report.Site, isOneOfMany bool) []string {
	at := "- **At** " + p.code(site.String())
	if site.Line > 0 && site.Function != "" {
		at += " in " + p.code(site.Function)
	}
	if isOneOfMany {
		at += " (" + units.Bytes(site.Bytes) + ")"
	}
	if site.Source != "" {
		at += ": " + p.code(site.Source)
	}
	lines := []string{at}
	if site.Via != nil {
		lines = append(lines, "  - via "+p.code(site.Via.String())+" in "+p.code(site.Via.Function))
	}
	if caller := wording.NativeCaller(site); caller != "" && site.Line > 0 {
		lines = append(lines, "  - allocated by "+p.code(caller))
	}
	return lines
}

func (p *page) stack(site report.Site) (lines []string) {
	lines = some(wording.NativeStack(site), p.rows/2)
	for _, frame := range slices.Backward(site.Stack) {
		lines = append(lines, strings.TrimSuffix(frame.String()+" in "+frame.Function+":  "+frame.Source, ":  "))
	}
	return some(lines, p.rows)
}

func (p *page) remarks(r *report.Report) {
	var items []string
	add := func(label string, lines []string) {
		for _, line := range some(lines, p.items) {
			items = append(items, "- "+label+p.prose(line))
		}
	}
	add("", wording.RankLines(r, p.items/2+1, p.items/2))
	add("**Warning:** ", r.Warnings)
	if len(r.Findings) > 0 && r.UnexplainedBytes >= units.MiB {
		add("", []string{fmt.Sprintf("%s of the growth of %s is unexplained", units.Bytes(r.UnexplainedBytes), units.Bytes(r.GrowthBytes))})
	}
	add("", wording.Marks(r))
	add("", r.Notes)
	if len(items) > 0 {
		p.block("#### Notes")
		p.block(items...)
	}
}

func (p *page) gpus(gpus []report.GPU) {
	var lines []string
	for _, gpu := range first(gpus, p.sections) {
		title, device := textchart.Device(gpu)
		if gpu.Peak != nil {
			device = slices.Insert(device, 0, wording.DeviceMoment(gpu)+": "+wording.DeviceParts(*gpu.Peak))
		}
		lines = append(append(lines, some(titled(title, device), p.rows)...), "")
	}
	if hidden := len(gpus) - p.sections; hidden > 0 {
		lines = append(lines, fmt.Sprintf("(and %d more)", hidden), "")
	}
	p.folded(units.Plural(len(gpus), "GPU", "GPUs"), first(lines, max(len(lines)-1, 0)))
}

func (p *page) parts(title string, parts []report.Part) (lines []string) {
	// As many as report --full has: the rest are small.
	const maxParts = 15
	for _, part := range parts {
		lines = append(lines, fmt.Sprintf("%9s  %s", units.Bytes(part.Bytes), part.Name))
	}
	return titled(title, some(lines, min(p.rows, maxParts)))
}

func titled(title string, lines []string) []string {
	if len(lines) == 0 {
		return nil
	}
	return slices.Insert(lines, 0, title)
}

// environment leaves out the host's name, which a public issue does not need.
func (p *page) environment(r *report.Report) (lines []string) {
	timeline := r.Timeline()
	for _, version := range [][2]string{
		{"whymem", timeline.Whymem}, {"Linux", timeline.Kernel}, {"NVIDIA driver", timeline.Driver}, {"Python", r.Job.Versions["python"]},
	} {
		if version[1] != "" {
			lines = append(lines, version[0]+" "+version[1])
		}
	}
	packages := maps.Clone(r.Job.Versions)
	delete(packages, "python")
	pairs := func(values map[string]string, between string) (lines []string) {
		for _, name := range slices.Sorted(maps.Keys(values)) {
			lines = append(lines, "  "+name+between+values[name])
		}
		return some(lines, 2*p.rows)
	}
	return slices.Concat(lines, titled("packages that allocated memory:", pairs(packages, "==")),
		titled("variables that bear on memory:", pairs(r.Job.Environment, "=")))
}
