package diagnose

import (
	"fmt"
	"slices"
	"strings"

	"whymem/internal/analysis/ledger"
)

var gpuSlack = Cause{
	Name:  "gpu-slack",
	Brief: "torch has reserved GPU memory that it cannot use",
	Means: `torch keeps the blocks that it frees, and that cache is healthy while it covers a step's peak. When sizes vary,
the cache breaks into pieces that are too small for the next request and that live tensors keep from being released. It
then grows beyond any peak, and a request can fail with gigabytes unused. The holder is the device.`,
	Bad:   `python train.py     # each batch has another length`,
	Fixed: `PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True python train.py`,
}

const expandableSegments = "expandable-segments"

// unneeded is the cache beyond the most that tensors have ever taken.
func unneeded(t *ledger.Tenancy) (track ledger.Track) {
	for i, time := range t.Reserved.Times {
		track.Add(time, max(t.Reserved.Bytes[i]-t.Needed.Bytes[i], 0))
	}
	return track
}

// slackInTheWay is the unused memory that would have met the request that failed, if it was enough to matter; or 0.
func (g *gpuAnalysis) slackInTheWay() float64 {
	f := g.failure
	if f == nil || f.tenancy == nil && f.slack < 0 {
		return 0
	}
	slack, reserved := f.slack, f.slack+f.allocated
	if t := f.tenancy; slack < 0 && len(t.Torch) > 0 {
		// A reading between two steps has all of a healthy cache unused, which torch would have released.
		at := max(t.Reserved.Index(f.time), 0)
		slack, reserved = max(float64(t.Torch[at].Fragments), unneeded(t).Bytes[at]), t.Reserved.Bytes[at]
	}
	if slack < max(smallestFinding, findingShare*reserved) || slack < f.shortfall() {
		return 0
	}
	return slack
}

func (g *gpuAnalysis) findTorchSlack() {
	cache := newDeviceRetention()
	for _, t := range g.Tenancies() {
		if whole, _ := g.deviceGrowth(t, t.Reserved, smallestFinding); whole.Ongoing && !g.strays[t] {
			g.hoards[t] = g.collect(cache, t, "the cache beyond any peak", unneeded(t), smallestFinding) > 0
		}
	}
	finding := Finding{
		Cause: gpuSlack.Name, BytesPerSecond: cache.rate, Evidence: cache.evidence,
		Summary: "torch reserves more and more of the GPU, and its tensors do not need it",
	}
	if slack := g.slackInTheWay(); slack > 0 {
		cache.byDevice[g.failure.gpu] = max(cache.byDevice[g.failure.gpu], slack)
		finding.Summary = "torch had the memory reserved, but in pieces too small to use"
		finding.Evidence = slices.Insert(finding.Evidence, 0,
			fmt.Sprintf("%s failed with %s reserved and unused", describeRequest(g.failure.request), size(slack)))
	}
	if len(cache.byDevice) == 0 {
		return
	}
	for _, gpu := range g.largestFirst(cache.byDevice) {
		finding.Holders = append(finding.Holders, deviceHolder(gpu))
	}
	if g.canExpandSegments() {
		finding.Remedies = []Remedy{remedy(expandableSegments, "set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True")}
	}
	finding.Remedies = append(finding.Remedies, advice("pad or bucket batches to a few sizes, and run the largest first"))
	g.add(finding, cache.byDevice)
}

// canExpandSegments is false where they are on already, or where torch would refuse or ignore the setting.
func (a *analysis) canExpandSegments() bool {
	environment := a.Header.Environment
	settings := strings.ReplaceAll(environment["PYTORCH_CUDA_ALLOC_CONF"]+","+environment["PYTORCH_ALLOC_CONF"], " ", "")
	torch, isKnown := parseVersion(a.Packages["torch"])
	return !strings.Contains(settings, "expandable_segments:True") && !strings.Contains(settings, "backend:cudaMallocAsync") &&
		!slices.Contains(a.Header.Remedies, expandableSegments) && (!isKnown || torch.isAtLeast(2, 1))
}
