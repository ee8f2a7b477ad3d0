// Package compare puts runs side by side, and says what accounts for the difference from the first.
package compare

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"whymem/internal/analysis/report"
	"whymem/internal/units"
)

// A part that differs by less than this is within the sampling error of two runs.
const smallestDifference = 2 * units.MiB

// Input is one run.
type Input struct {
	Recording string
	Report    *report.Report
}

// Comparison is the runs, in the order given.
type Comparison struct {
	Schema int   `json:"schema"`
	Runs   []Run `json:"runs"`
}

// Run is one run, and how it differs from the first. The first run's lists of differences are empty.
type Run struct {
	Recording       string         `json:"recording"`
	Command         []string       `json:"command"`
	Verdict         report.Verdict `json:"verdict"`
	PeakBytes       int64          `json:"peak_bytes"`
	GrowthBytes     int64          `json:"growth_bytes"`
	DurationSeconds float64        `json:"duration_seconds"`
	Causes          []string       `json:"causes"`
	Differences     []Difference   `json:"differences"`
	Libraries       []Difference   `json:"library_differences"`
	Environment     []Change       `json:"environment"`
	Versions        []Change       `json:"versions"`
	// The GPU's figures are nil for a run that used none, or where they are not known.
	UsesGPU        bool         `json:"uses_gpu"`
	GPUPeakBytes   *int64       `json:"gpu_peak_bytes,omitempty"`
	GPUGrowthBytes *int64       `json:"gpu_growth_bytes,omitempty"`
	GPUDifferences []Difference `json:"gpu_differences"`
	// PeakDifference is its peak less the first run's.
	PeakDifference int64 `json:"-"`
}

// Difference is how much more a part of the footprint takes than in the first run.
type Difference struct {
	Name       string `json:"name"`
	Bytes      int64  `json:"bytes"`
	FirstBytes int64  `json:"first_bytes"`
	Library    string `json:"library,omitempty"`
}

// Change is a setting that differs. A value that one run lacks is "".
type Change struct {
	Name  string `json:"name"`
	First string `json:"first"`
	Value string `json:"value"`
}

// Runs compares each input with the first.
func Runs(inputs []Input) Comparison {
	comparison, first := Comparison{Schema: report.Schema}, inputs[0].Report
	for _, input := range inputs {
		r := input.Report
		run := Run{
			Recording: input.Recording, Command: r.Job.Command, Verdict: r.Verdict, Causes: []string{},
			PeakBytes: r.PeakBytes, GrowthBytes: r.GrowthBytes, DurationSeconds: r.Job.DurationSeconds,
			Differences: differences(first.Footprint, r.Footprint), Libraries: differences(first.Libraries, r.Libraries),
			Environment: slices.DeleteFunc(changes(first.Job.Environment, r.Job.Environment), isRunID),
			Versions:    slices.DeleteFunc(changes(first.Job.Versions, r.Job.Versions), isOneSided),
		}
		run.UsesGPU, run.GPUPeakBytes, run.GPUGrowthBytes = len(r.GPUs) > 0, r.GPUPeakBytes, r.GPUGrowthBytes
		run.GPUDifferences, run.PeakDifference = gpuDifferences(first.GPUs, r.GPUs), r.PeakBytes-first.PeakBytes
		for _, finding := range r.Findings {
			run.Causes = append(run.Causes, finding.Cause)
		}
		comparison.Runs = append(comparison.Runs, run)
	}
	return comparison
}

// isRunID is true of the variables that differ between any two runs.
func isRunID(change Change) bool {
	isOfSlurm := strings.HasPrefix(change.Name, "SLURM_") && strings.HasSuffix(change.Name, "ID")
	return isOfSlurm || change.Name == "TORCHELASTIC_RUN_ID" || change.Name == "PMIX_NAMESPACE"
}

// isOneSided says nothing of a package: it is seen only where it allocates, so a run that lacks it may have had it.
func isOneSided(change Change) bool { return change.First == "" || change.Value == "" }

func differences(first, later []report.Part) []Difference {
	byIdentity := map[string]Difference{}
	for _, part := range first {
		byIdentity[part.Identity] = Difference{Name: part.Name, Bytes: -part.Bytes, FirstBytes: part.Bytes, Library: part.Library}
	}
	for _, part := range later {
		before := byIdentity[part.Identity].FirstBytes
		byIdentity[part.Identity] = Difference{Name: part.Name, Bytes: part.Bytes - before, FirstBytes: before, Library: part.Library}
	}
	magnitude := func(d Difference) int64 { return max(d.Bytes, -d.Bytes) }
	list := slices.AppendSeq([]Difference{}, maps.Values(byIdentity))
	list = slices.DeleteFunc(list, func(d Difference) bool { return magnitude(d) < smallestDifference })
	slices.SortFunc(list, func(a, b Difference) int {
		return cmp.Or(cmp.Compare(magnitude(b), magnitude(a)), cmp.Compare(a.Name, b.Name))
	})
	return list
}

// gpuDifferences compares the accounts of all devices together, since two runs are seldom given the same ones.
func gpuDifferences(first, later []report.GPU) []Difference {
	both := slices.Concat(first, later)
	if slices.ContainsFunc(both, func(gpu report.GPU) bool { return gpu.PeakBytes == nil }) {
		return []Difference{}
	}
	// What one run could split and the other not can be compared only as a whole.
	isWhole := slices.ContainsFunc(both, func(gpu report.GPU) bool {
		return slices.ContainsFunc(gpu.Ledger, func(part report.Part) bool { return part.Name == report.UnsplitPart })
	})
	isPartial := slices.ContainsFunc(both, func(gpu report.GPU) bool { return gpu.IsPartial })
	if isWhole && isPartial {
		return []Difference{}
	}
	accounts := func(gpus []report.GPU) (parts []report.Part) {
		bytes := map[string]int64{}
		for _, gpu := range gpus {
			for _, part := range gpu.Ledger {
				if isWhole {
					bytes["device memory"] += part.Bytes
				} else if !isPartial || part.Name != report.ContextPart {
					bytes[part.Name] += part.Bytes
				}
			}
		}
		for name, sum := range bytes {
			parts = append(parts, report.Part{Name: name, Identity: name, Bytes: sum})
		}
		return parts
	}
	return differences(accounts(first), accounts(later))
}

func changes(first, later map[string]string) []Change {
	list := []Change{}
	both := maps.Clone(first)
	maps.Copy(both, later)
	for _, name := range slices.Sorted(maps.Keys(both)) {
		if first[name] != later[name] {
			list = append(list, Change{name, first[name], later[name]})
		}
	}
	return list
}
