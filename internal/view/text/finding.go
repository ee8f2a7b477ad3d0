package text

import (
	"fmt"
	"slices"

	"whymem/internal/analysis/holders"
	"whymem/internal/analysis/report"
	"whymem/internal/analysis/trend"
	"whymem/internal/units"
	"whymem/internal/view/wording"
)

const (
	// A second site is shown if it has this share of the finding.
	secondShare = 0.25
	// A second holder needs less, since it takes a fix of its own. Below this it may be the step that was running.
	secondHolderShare = 0.1
	// longestSource keeps a line of code from wrapping.
	longestSource = 80
)

func heading(number int, finding report.Finding) string {
	return fmt.Sprintf("%d. %s", number, wording.Finding(finding))
}

func (p *page) finding(number int, finding report.Finding, shown detail) {
	p.styled(bold, "%s", heading(number, finding))
	p.lines("", findingLines(finding, shown))
}

// findingLines go under a finding's heading.
func findingLines(finding report.Finding, shown detail) (lines []string) {
	if sites := finding.Sites; len(sites) > 0 {
		lines = labelled("at", siteLine(sites[0]))
		if spread := wording.Spread(finding); spread != "" {
			lines = labelled("at", siteLine(sites[0]), spread)
		}
		if via := sites[0].Via; via != nil && shown.evidence > 0 {
			lines = append(lines, labelled("via", via.String()+" in "+via.Function)...)
		}
		if wording.NamesAllocator(finding) && shown.evidence > 0 {
			lines = append(lines, labelled("in", wording.NativeCaller(sites[0]))...)
		}
		if len(sites) > 1 && shown.evidence > 0 && float64(sites[1].Bytes) >= secondShare*float64(finding.Bytes) {
			lines = append(lines, labelled("and", siteLine(sites[1]))...)
		}
	}
	for _, pin := range first(finding.PinnedBy, 1) {
		lines = append(lines, labelled("pins", siteLine(pin.Site), wording.Pin(pin))...)
	}
	lines = append(lines, labelled("kept", keptLines(finding)...)...)
	evidence := first(finding.Evidence, shown.evidence)
	if finding.IsGuess && len(finding.Evidence) > 0 {
		evidence = finding.Evidence[len(finding.Evidence)-1:] // why it is a guess
	}
	return slices.Concat(lines, labelled("held", heldLines(finding, shown)...), labelled("seen", evidence...),
		labelled("fix", wording.Remedies(first(finding.Remedies, shown.remedies))...))
}

// heldLines add the next variable if that is a leak in its own right, and would be left after the first is mended.
func heldLines(finding report.Finding, shown detail) []string {
	// The paths of native memory and of garbage begin at no variable.
	if finding.Traits.IsNative || finding.Traits.IsRelievable || shown.evidence == 0 {
		return first(finding.Holders, 1)
	}
	for _, other := range finding.Holdings {
		isLarge := float64(other.Bytes) >= max(trend.SmallestFinding, secondHolderShare*float64(finding.Bytes))
		if isLarge && holders.FirstStep(other.Path) != holders.FirstStep(finding.Holders[0]) {
			return []string{finding.Holders[0], "and " + units.Bytes(other.Bytes) + " by " + other.Path}
		}
	}
	return first(finding.Holders, 1)
}

func keptLines(finding report.Finding) []string {
	if finding.KeptBy == nil {
		return nil
	}
	return []string{siteLine(*finding.KeptBy), "by " + wording.NativeCaller(*finding.KeptBy)}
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
