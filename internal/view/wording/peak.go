package wording

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"whymem/internal/analysis/report"
	"whymem/internal/units"
)

// IsAboutPeak is true of a report whose question is the peak, since nothing on the host grows.
func IsAboutPeak(r *report.Report) bool {
	host := r.HostFindings()
	return len(r.Findings) == 0 || len(host) > 0 && (host[0].Traits.IsCapacity || host[0].Traits.IsTransient)
}

// EarlierParts are the holders of the memory that is older than an injected probe.
func EarlierParts(earlier *report.Earlier) (parts []report.Part) {
	for _, holding := range cmp.Or(earlier, &report.Earlier{}).Holdings {
		parts = append(parts, report.Part{Name: holding.Path, Bytes: holding.Bytes})
	}
	return parts
}

// EarlierTitle goes above them, or says why there are none.
func EarlierTitle(r *report.Report) string {
	title := units.Bytes(r.Earlier.Bytes) + " was there before whymem came"
	switch {
	case len(r.Earlier.Holdings) == 0:
		return title + "; " + r.Earlier.WhyNoHoldings
	case r.Job.MostProcesses > 1:
		return fmt.Sprintf("%s; the largest holders in process %d:", title, r.Earlier.PID)
	default:
		return title + "; its largest holders:"
	}
}

// Variable is "joined (DataFrame; not read again)".
func Variable(v report.Variable) string {
	about := v.Type
	if v.IsUnused {
		about += "; not read again"
	}
	return v.Name + " (" + about + ")"
}

// Shared is "shared by orders and joined".
func Shared(shared report.Shared) string {
	last := len(shared.Names) - 1
	if last < 1 {
		return "shared by several named " + strings.Join(shared.Names, "")
	}
	return "shared by " + strings.Join(shared.Names[:last], ", ") + " and " + shared.Names[last]
}

// Variables has the peak's variables and what they share as parts, largest first. One that has next to nothing of its
// own appears only in what it shares.
func Variables(peak report.Peak) (parts []report.Part) {
	for _, v := range peak.Variables {
		if v.Bytes >= units.MiB {
			parts = append(parts, report.Part{Name: Variable(v), Bytes: v.Bytes})
		}
	}
	for _, shared := range peak.Shared {
		parts = append(parts, report.Part{Name: Shared(shared), Bytes: shared.Bytes})
	}
	slices.SortStableFunc(parts, func(a, b report.Part) int { return cmp.Compare(b.Bytes, a.Bytes) })
	return parts
}

// MiB is for a column of levels, in which "1.1 GiB" would hide a step of 100 MiB.
func MiB(bytes int64) string { return units.Count(bytes/units.MiB) + " MiB" }

// Listed is "parameters 79 MiB, gradients 79 MiB".
func Listed(parts []report.Part) string {
	var items []string
	for _, part := range parts {
		items = append(items, part.Name+" "+units.Bytes(part.Bytes))
	}
	return strings.Join(items, ", ")
}

// DeviceParts lists the parts of a device's peak, without those that are too small to matter.
func DeviceParts(peak report.Peak) string {
	const smallestShare = 0.01
	var whole float64
	for _, part := range peak.Parts {
		whole += float64(part.Bytes)
	}
	return Listed(slices.DeleteFunc(slices.Clone(peak.Parts), func(part report.Part) bool { return float64(part.Bytes) < smallestShare*whole }))
}

// DeviceMoment names the moment that a device's peak describes.
func DeviceMoment(gpu report.GPU) string {
	if gpu.IsAtFailure {
		return "when " + gpu.Name + " ran out"
	}
	return "the peak on " + gpu.Name
}

// Sites has a peak's sites as parts.
func Sites(peak report.Peak) (parts []report.Part) {
	for _, site := range peak.Sites {
		parts = append(parts, report.Part{Name: site.String() + "  " + cmp.Or(site.Source, "in "+site.Function), Bytes: site.Bytes})
	}
	return parts
}

// Savings has a line for each piece of advice on the peak.
func Savings(peak report.Peak) []string {
	var remedies []report.Remedy
	for _, saving := range peak.Advice {
		remedies = append(remedies, saving.Remedy)
	}
	return Remedies(remedies)
}
