package text

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"whymem/internal/analysis/compare"
	"whymem/internal/scrub"
	"whymem/internal/units"
	"whymem/internal/view/wording"
)

const shownDifferences = 8

// Comparison shows runs side by side, and then each later run's differences from the first.
func Comparison(comparison compare.Comparison, style Style) string {
	p := page{Style: style}
	rows := [][]string{{"", "recording", "peak", "growth", "GPU peak", "GPU growth", "time", "verdict", "command"}}
	for i, run := range comparison.Runs {
		gpuPeak, gpuGrowth := "none", "none"
		if run.UsesGPU {
			gpuPeak, gpuGrowth = wording.Size(run.GPUPeakBytes), wording.Size(run.GPUGrowthBytes)
		}
		rows = append(rows, []string{
			fmt.Sprint(i + 1), run.Recording, units.Bytes(run.PeakBytes), units.Bytes(run.GrowthBytes), gpuPeak, gpuGrowth,
			units.Duration(run.DurationSeconds), cmp.Or(strings.Join(run.Causes, ", "), string(run.Verdict)), scrub.ShellLine(run.Command),
		})
	}
	if !slices.ContainsFunc(comparison.Runs, func(run compare.Run) bool { return run.UsesGPU }) {
		withoutColumn(rows, "GPU peak")
		withoutColumn(rows, "GPU growth")
	}
	p.table("", rows)
	for i, run := range comparison.Runs[1:] {
		p.blank()
		p.styled(bold, "run %d against run 1: %s at the peak", i+2, units.Signed(run.PeakDifference))
		if len(run.Differences) == 0 {
			p.line("  no import or call differs by more than the sampling error")
		}
		p.differences(first(run.Differences, shownDifferences))
		if len(run.Libraries) > 0 {
			p.line("by native library:")
			p.differences(first(run.Libraries, shownParts))
		}
		if len(run.GPUDifferences) > 0 {
			p.line("on the GPUs:")
			p.differences(run.GPUDifferences)
		}
		p.changes("environment", run.Environment)
		p.changes("version", run.Versions)
	}
	return p.String()
}

func (p *page) differences(differences []compare.Difference) {
	for _, difference := range differences {
		was := "new"
		if difference.FirstBytes > 0 {
			was = "was " + units.Bytes(difference.FirstBytes)
		}
		p.line("%10s  %-12s %s", units.Signed(difference.Bytes), was, difference.Name)
	}
}

func (p *page) changes(label string, changes []compare.Change) {
	for _, change := range changes {
		p.line("%s: %s was %s, is %s", label, change.Name, cmp.Or(change.First, "unset"), cmp.Or(change.Value, "unset"))
	}
}
