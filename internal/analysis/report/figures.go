package report

import (
	"cmp"
	"slices"
)

// HostFindings leaves out the findings of device memory.
func (r *Report) HostFindings() []Finding {
	return slices.DeleteFunc(slices.Clone(r.Findings), Finding.IsOnGPU)
}

// GPUNamed returns the device with that name, or nil.
func (r *Report) GPUNamed(name string) *GPU {
	if at := slices.IndexFunc(r.GPUs, func(gpu GPU) bool { return gpu.Name == name }); at >= 0 {
		return &r.GPUs[at]
	}
	return nil
}

// ProblemGPU returns the device that ran out, or else that of the largest finding on a device; or nil.
func (r *Report) ProblemGPU() *GPU {
	if at := slices.IndexFunc(r.GPUs, func(gpu GPU) bool { return gpu.RanOut }); at >= 0 {
		return &r.GPUs[at]
	}
	if at := slices.IndexFunc(r.Findings, Finding.IsOnGPU); at >= 0 {
		return r.GPUNamed(r.Findings[at].GPUs[0])
	}
	return nil
}

// HasUsage is false of nil, and of a device on which the job is not known to have held anything.
func (g *GPU) HasUsage() bool {
	return g != nil && slices.ContainsFunc(g.Totals, func(point Point) bool { return point.Bytes > 0 })
}

// Causes lists the causes of some findings in their order, each once.
func Causes(findings []Finding) (causes []string) {
	for _, finding := range findings {
		if !slices.Contains(causes, finding.Cause) {
			causes = append(causes, finding.Cause)
		}
	}
	return causes
}

// SumByCause gives the largest finding of each cause, with the size and the rate of them all, in order of their IDs.
func (r *Report) SumByCause() (sums []Finding) {
	for _, finding := range r.Findings {
		at := slices.IndexFunc(sums, func(sum Finding) bool { return sum.Cause == finding.Cause })
		if at < 0 {
			sums = append(sums, finding)
			continue
		}
		sums[at].Bytes += finding.Bytes
		sums[at].BytesPerSecond += finding.BytesPerSecond
	}
	slices.SortFunc(sums, func(a, b Finding) int { return cmp.Compare(a.Cause, b.Cause) })
	return sums
}

// MovedBytes is how far the cell moved the kernel's size, up or down.
func (c Cell) MovedBytes() int64 { return max(c.PeakBytes, -c.AddedBytes) }

// BytesPerCall is for a stretch that grew, and so is at least 1.
func (s Stretch) BytesPerCall(calls int64) int64 { return max(s.Bytes/calls, 1) }

// RemedyIDs lists the remedies that fit some findings, each once.
func RemedyIDs(findings ...Finding) (ids []string) {
	for _, finding := range findings {
		for _, remedy := range finding.Remedies {
			if remedy.ID != nil && !slices.Contains(ids, *remedy.ID) {
				ids = append(ids, *remedy.ID)
			}
		}
	}
	return ids
}
