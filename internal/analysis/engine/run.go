package engine

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/report"
)

// Outcome is what the rules have returned so far.
type Outcome struct {
	// Findings are in the order in which they were found, each with its Cause.
	Findings []Finding
	// Growth is on the host. Unexplained is the part of it that rules with that trait saw.
	Growth, Unexplained float64
	Phases              map[string]float64
	Devices             map[*ledger.GPU]Device
	Notes               report.RuleNotes
	Suggestions         []report.Remedy
}

// Device is one GPU's sums. Growth is all that was seen there, and the rest what is in findings.
type Device struct{ Growth, Explained, Rate float64 }

// Run applies those of some rules that belong to a stage, each after the rules that it names.
func Run(p *Pass, rules []*Rule, stage Stage) {
	isDone := map[*Rule]bool{}
	var run func(*Rule)
	run = func(rule *Rule) {
		if isDone[rule] || rule.Stage != stage {
			return
		}
		isDone[rule] = true
		for _, earlier := range rule.After {
			run(earlier)
		}
		p.take(rule, rule.Run(p))
	}
	for _, rule := range rules {
		run(rule)
	}
}

// Adopt adds findings from a narrower window. Their claims and their growth stay with that window.
func Adopt(p *Pass, findings ...Finding) {
	p.outcome.Findings = append(p.outcome.Findings, findings...)
}

func (p *Pass) take(rule *Rule, result Result) {
	o := &p.outcome
	for _, finding := range result.Findings {
		finding.Cause = cmp.Or(finding.Cause, rule.Cause)
		for _, gpu := range finding.Devices() {
			share, device := finding.OnDevices[gpu], o.Devices[gpu]
			finding.Bytes, finding.Rate = finding.Bytes+math.Trunc(share.Bytes), finding.Rate+share.Rate
			device.Explained, device.Rate = device.Explained+share.Bytes, device.Rate+share.Rate
			o.Devices[gpu] = device
		}
		p.grant(finding.Claims)
		o.Findings = append(o.Findings, finding)
	}
	p.grant(result.Claims)
	p.released += result.Released
	o.Growth += result.Growth
	if rule.Cause != nil && rule.Cause.Traits.IsUnexplained {
		o.Unexplained += result.Growth
	}
	for phase, bytes := range result.Phases {
		o.Phases[phase] += bytes
	}
	for gpu, bytes := range result.DeviceGrowth {
		device := o.Devices[gpu]
		device.Growth += bytes
		o.Devices[gpu] = device
	}
	if result.LeadNote != "" {
		o.Notes.Lead = append(o.Notes.Lead, result.LeadNote)
	}
	if rule.Stage == Devices {
		o.Notes.Device = append(o.Notes.Device, result.Notes...)
	} else {
		o.Notes.Host = append(o.Notes.Host, result.Notes...)
	}
	o.Suggestions = append(o.Suggestions, result.Suggestions...)
}

func (p *Pass) grant(claims Claims) {
	for account, share := range claims.Accounts {
		p.claimed[account] = min(p.claimed[account]+share, 1)
	}
	if claims.Holdings != nil {
		p.takenHoldings = append(p.takenHoldings, claims.Holdings)
	}
	p.takenContexts, p.takenCaches = append(p.takenContexts, claims.Contexts...), append(p.takenCaches, claims.Caches...)
}

// Devices lists the GPUs of a finding, largest part first.
func (f Finding) Devices() []*ledger.GPU {
	return slices.SortedFunc(maps.Keys(f.OnDevices), func(a, b *ledger.GPU) int {
		return cmp.Or(cmp.Compare(f.OnDevices[b].Bytes, f.OnDevices[a].Bytes), cmp.Compare(a.ID, b.ID))
	})
}

// Report is a finding of an Outcome as a report has it.
func (f Finding) Report() report.Finding {
	finding := report.Finding{
		Cause: f.Cause.ID, Traits: f.Cause.Traits, Bytes: int64(f.Bytes), BytesPerSecond: f.Rate, Summary: f.Summary,
		Evidence: report.OrEmpty(f.Evidence), Sites: report.OrEmpty(f.Sites.Listed), Holders: report.OrEmpty(f.Holders),
		Remedies: report.OrEmpty(f.Remedies), IsGuess: f.IsGuess, IsSizeUnknown: f.IsSizeUnknown,
		Holdings: report.OrEmpty(f.Holdings), Owner: f.Owner, PinnedBy: report.OrEmpty(f.PinnedBy), KeptBy: f.KeptBy, IsBounded: f.IsBounded,
		IsPinnedByFinding: f.IsPinnedByFinding,
	}
	if f.Sites.Tally != nil {
		finding.SiteCount = len(f.Sites.Tally.Bytes)
	}
	for _, gpu := range f.Devices() {
		finding.GPUs = append(finding.GPUs, gpu.Label())
	}
	return finding
}
