package text

import (
	"fmt"

	"whymem/internal/analysis/report"
	"whymem/internal/units"
	"whymem/internal/view/wording"
)

// peak is the verdict's part on it. It lists fewer parts when a finding stands above it.
func (p *page) peak(r *report.Report, shown detail) {
	peak, rows := r.Peak, shown.parts
	if peak.Site != nil && len(r.Findings) == 0 {
		p.line("the peak came at %s", siteLine(report.Site{Place: *peak.Site}))
	}
	if host := r.HostFindings(); len(host) == 0 || !host[0].Traits.IsTransient {
		p.parts("its largest parts:", first(r.Footprint, rows))
	}
	if len(peak.Parts) > 0 {
		p.line("tensors: %s", wording.Listed(peak.Parts))
	} else {
		p.parts("your variables then:", first(wording.Variables(peak), rows-1))
	}
	if advice := first(wording.Savings(peak), shown.remedies+1); len(advice) > 0 {
		p.styled(bold, "to lower the peak:")
		p.lines("   ", advice)
	}
}

func (p *page) earlier(r *report.Report, rows int) {
	if parts := wording.EarlierParts(r.Earlier); len(parts) > 0 {
		p.parts(wording.EarlierTitle(r), first(parts, rows))
	} else if r.Earlier != nil && r.Earlier.WhyNoHoldings != "" {
		p.line("%s", wording.EarlierTitle(r))
	}
}

// devicePeak is the verdict's part on one GPU. A finding there already has the lines and the advice.
func (p *page) devicePeak(gpu report.GPU, shown detail, hasFinding bool) {
	peak := *gpu.Peak
	p.deviceMoment(gpu)
	if hasFinding {
		return
	}
	p.parts("by the line that made it:", first(wording.Sites(peak), max(shown.parts-1, 0)))
	if advice := first(wording.Savings(peak), shown.remedies); len(advice) > 0 {
		p.styled(bold, "to lower it:")
		p.lines("   ", advice)
	}
}

func (p *page) deviceMoment(gpu report.GPU) {
	if site := gpu.Peak.Site; site != nil {
		p.line("%s: %s", wording.DeviceMoment(gpu), siteLine(report.Site{Place: *site}))
	} else {
		p.line("%s:", wording.DeviceMoment(gpu))
	}
	p.line("   %s", wording.DeviceParts(*gpu.Peak))
}

func (p *page) fullDevicePeak(gpu report.GPU) {
	peak := *gpu.Peak
	p.deviceMoment(gpu)
	p.parts("by the line that made it:", wording.Sites(peak))
	p.breakdown(peak)
	p.savings(peak)
}

func (p *page) breakdown(peak report.Peak) {
	if len(peak.Beneath) > 0 {
		p.parts(fmt.Sprintf("beneath %s:", peak.Sites[0].Place), peak.Beneath)
	}
	p.parts("by variable, with what only that one holds:", first(wording.Variables(peak), fullParts))
}

func (p *page) savings(peak report.Peak) {
	if len(peak.Advice) > 0 {
		p.styled(bold, "to lower the peak:")
		p.lines("   ", wording.Savings(peak))
	}
}

func (p *page) fullPeak(r *report.Report) {
	peak := r.Peak
	if peak.Site != nil {
		p.line("the peak came %s into the run, at %s", units.Duration(peak.AtSeconds), siteLine(report.Site{Place: *peak.Site}))
	}
	p.parts("at its largest, by import and by call:", first(r.Footprint, fullParts))
	p.breakdown(peak)
	p.parts("torch's tensors:", peak.Parts)
	if len(peak.Stages) > 0 {
		p.styled(bold, "%9s  %9s  %s", "after", "peak", "line")
	}
	for _, stage := range peak.Stages {
		p.line("%9s  %9s  %s", wording.MiB(stage.AfterBytes), wording.MiB(stage.PeakBytes), siteLine(report.Site{Place: stage.Place}))
	}
	p.savings(peak)
}
