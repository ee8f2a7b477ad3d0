package wording

import (
	"fmt"
	"slices"
	"strings"

	"whymem/internal/analysis/libraries"
	"whymem/internal/analysis/report"
	"whymem/internal/units"
)

// These are the phrases that more than one format shows.

// Size writes a size that may not be known.
func Size(bytes *int64) string {
	if bytes == nil {
		return "unknown"
	}
	return units.Bytes(*bytes)
}

// Amount is a finding's size, with a sign if it is a rise.
func Amount(finding report.Finding) string {
	if finding.IsRise() {
		return units.Signed(finding.Bytes)
	}
	return units.Bytes(finding.Bytes)
}

// Finding is a finding in one line: "gc-cycles, +159 MiB: dead objects wait for the garbage collector".
func Finding(finding report.Finding) string {
	cause := finding.Cause
	if finding.IsGuess {
		cause += " (a guess)"
	}
	switch {
	case finding.IsSizeUnknown:
		cause += ", of unknown size"
	case finding.Bytes > 0 || !finding.IsOnGPU(): // a context that could not be made has no size
		cause += ", " + Amount(finding)
	}
	return cause + ": " + finding.Summary
}

// RemedyFlag is the flag that applies a remedy, or "" if it needs a change to the code.
func RemedyFlag(remedy report.Remedy) string {
	if remedy.ID == nil {
		return ""
	}
	return "--remedy " + *remedy.ID
}

// Remedies has a line for each remedy, with its flag.
func Remedies(remedies []report.Remedy) (lines []string) {
	for _, remedy := range remedies {
		line := remedy.Text
		if flag := RemedyFlag(remedy); flag != "" {
			line += "  (" + flag + ")"
		}
		lines = append(lines, line)
	}
	return lines
}

// NativeCaller is "grow in libcache.so", only the library if there is no symbol, or "".
func NativeCaller(site report.Site) string {
	if site.Library == "" || site.Symbol == "" {
		return site.Library
	}
	return site.Symbol + " in " + site.Library
}

// NamesAllocator is true if the native function that allocated a finding's memory is worth a line of the verdict.
func NamesAllocator(finding report.Finding) bool {
	site := finding.Sites[0]
	return finding.Traits.IsNative && site.Symbol != "" && site.Line > 0 && !libraries.AllocatesObjects(site.Library)
}

// NativeStack is a site's native frames, innermost first: all if they were unwound, or else the one that is known.
func NativeStack(site report.Site) []string {
	if len(site.NativeStack) == 0 && site.Library != "" {
		return []string{NativeCaller(site)}
	}
	return slices.Clone(site.NativeStack)
}

// Pin says what a line's small blocks do to the heap.
func Pin(pin report.Pin) string {
	blocks := "about " + units.Bytes(pin.LiveBytes) + " of small blocks"
	if pin.Library != "" {
		blocks += " from " + pin.Library
	}
	return blocks + " stay, and pin " + units.Bytes(pin.Bytes)
}

// Spread says how little of a finding its first line has, or is "" if that has half.
func Spread(finding report.Finding) string {
	if len(finding.Sites) == 0 || finding.SiteCount < 2 || 2*finding.Sites[0].Bytes >= finding.Bytes {
		return ""
	}
	return fmt.Sprintf("that line has only %s; the rest is spread over %s",
		units.Bytes(finding.Sites[0].Bytes), units.Plural(finding.SiteCount-1, "other line", "other lines"))
}

// HolderFigures gives the bytes and objects of one of a finding's holders, in brackets, or "" if they are unknown.
func HolderFigures(finding report.Finding, at int) string {
	if at >= len(finding.Holdings) {
		return ""
	}
	holding := finding.Holdings[at]
	if holding.Objects == 0 {
		return "(" + units.Bytes(holding.Bytes) + ")"
	}
	return "(" + units.Bytes(holding.Bytes) + " in about " + units.Count(holding.Objects) + " objects)"
}

// OtherPeaks gives the peak as summed RSS and as the cgroup count it.
func OtherPeaks(r *report.Report) string {
	peaks := "summed RSS " + units.Bytes(r.PeakRSSBytes)
	if r.PeakChargedBytes != nil {
		peaks += "; cgroup " + units.Bytes(*r.PeakChargedBytes)
	}
	return peaks
}

// StepGrowth is "+2 MiB in each of 300 steps".
func StepGrowth(steps report.Steps) string {
	return fmt.Sprintf("%s in each of %s steps", units.Signed(int64(steps.BytesPerStep)), units.Count(steps.Count))
}

// Marks is the growth by steps and by the largest phases in one line, or no line if there is none.
func Marks(r *report.Report) []string {
	const maxPhases = 5
	var parts []string
	if r.Steps != nil && r.Steps.BytesPerStep > 0 {
		parts = append(parts, StepGrowth(*r.Steps))
	}
	for _, phase := range r.Phases[:min(len(r.Phases), maxPhases)] {
		parts = append(parts, units.Signed(phase.Bytes)+" in "+phase.Name)
	}
	if len(parts) == 0 {
		return nil
	}
	return []string{"marks: " + strings.Join(parts, "; ")}
}

// CensusCost counts the heap censuses, and says how long they paused the job.
func CensusCost(census report.Census) string {
	count := units.Plural(census.Count, "census", "censuses")
	if census.Unfinished > 0 {
		count += " (" + units.Count(int64(census.Unfinished)) + " unfinished)"
	}
	return count + ", " + units.Duration(census.PauseSeconds) + " in all"
}

// NodeUse says what the ranks of one host took together.
func NodeUse(node report.Node) string {
	return fmt.Sprintf("its %s took %s of %s together", units.Plural(len(node.Ranks), "rank", "ranks"), units.Bytes(node.UsedBytes), node.Limit.Phrase())
}

// RankLines has a line for each group of ranks that behave alike, and for each node, up to the given numbers.
func RankLines(r *report.Report, maxGroups, maxNodes int) (lines []string) {
	for _, group := range r.RankGroups[:min(len(r.RankGroups), maxGroups)] {
		lines = append(lines, group.Label+": "+group.Summary)
	}
	if hidden := len(r.RankGroups) - maxGroups; hidden > 0 {
		lines[len(lines)-1] += "; and " + units.Plural(hidden, "more group", "more groups")
	}
	for _, node := range r.Nodes[:min(len(r.Nodes), maxNodes)] {
		lines = append(lines, node.Host+": "+NodeUse(node))
	}
	return lines
}

var shortAccounts = map[string]string{report.LiveTensors: "tensors", report.TorchSlack: "slack", report.ContextPart: "context"}

// GPUAccounts gives "tensors 9 GiB", "slack 1 GiB" and "context 500 MiB", or nothing if the job's memory there is not split.
func GPUAccounts(accounts []report.Part) (parts []string) {
	for _, part := range accounts {
		if name := shortAccounts[part.Name]; name != "" {
			parts = append(parts, name+" "+units.Bytes(part.Bytes))
		}
	}
	return parts
}

// GPUUse is "12 GiB of 80 GiB", for some memory of the job's on a device. It says so if that is unknown or partial.
func GPUUse(gpu report.GPU, bytes *int64) string {
	use := "an unknown amount"
	if gpu.PeakBytes != nil {
		use = units.Bytes(*bytes)
		if gpu.IsPartial {
			use = "at least " + use
		}
	}
	if gpu.TotalBytes != nil {
		use += " of " + units.Bytes(*gpu.TotalBytes)
	}
	return use
}

// GPUPeak is GPUUse at the job's peak.
func GPUPeak(gpu report.GPU) string { return GPUUse(gpu, gpu.PeakBytes) }
