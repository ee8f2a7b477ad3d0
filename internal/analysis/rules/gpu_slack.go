package rules

import (
	"fmt"
	"slices"

	"whymem/internal/analysis/cuda"
	"whymem/internal/analysis/engine"
	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/libraries"
	"whymem/internal/analysis/report"
	"whymem/internal/analysis/trend"
)

var gpuSlack = &report.Cause{
	ID:      "gpu-slack",
	Aliases: []string{"gpu-fragmentation"},
	Brief:   "torch has reserved GPU memory that it cannot use",
	Means: `torch keeps the blocks that it frees, and that cache is healthy while it covers a step's peak. When sizes vary,
the cache breaks into pieces that are too small for the next request and that live tensors keep from being released. It
then grows beyond any peak, and a request can fail with gigabytes unused. The holder is the device.`,
	Bad:   `python train.py     # each batch has another length`,
	Fixed: `PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True python train.py`,
}

var gpuSlackRule = register(engine.Rule{
	Cause: gpuSlack, Stage: engine.Devices, After: []*engine.Rule{gpuRetainedRule}, Run: onDevices(deviceRule.findTorchSlack),
})

// unneeded is the cache beyond the most that tensors have ever taken.
func unneeded(t *ledger.GPUUsage) (track ledger.Track) {
	for i, time := range t.Reserved.Times {
		track.Add(time, max(t.Reserved.Bytes[i]-t.Needed.Bytes[i], 0))
	}
	return track
}

// slackInTheWay is the unused memory that would have met the request that failed, if it was enough to matter; or 0.
func (g deviceRule) slackInTheWay() float64 {
	f := g.Failure
	if f == nil || f.Usage == nil && f.Slack < 0 {
		return 0
	}
	if f.Request <= 0 && f.GPU.Free(f.Time) >= cuda.LargestContext {
		return 0 // whatever failed had room there
	}
	slack, reserved := f.Slack, f.Slack+f.Allocated
	if t := f.Usage; slack < 0 && len(t.Torch) > 0 {
		// A reading between two steps has all of a healthy cache unused, which torch would have released.
		at := max(t.Reserved.Index(f.Time), 0)
		slack, reserved = max(float64(t.Torch[at].Fragments), unneeded(t).Bytes[at]), t.Reserved.Bytes[at]
	}
	if slack < max(trend.SmallestFinding, trend.FindingShare*reserved) || slack < f.Shortfall() {
		return 0
	}
	return slack
}

func (g deviceRule) findTorchSlack() {
	cache := newDeviceRetention()
	finding := engine.Finding{OnDevices: cache.byDevice, Summary: "torch reserves more and more of the GPU, and its tensors do not need it"}
	for _, t := range g.GPUUsages() {
		if whole, _ := g.deviceGrowth(t, t.Reserved, trend.SmallestFinding); !whole.Ongoing || g.pass.IsContextTaken(t) {
			continue
		}
		// Rounding leaves some slack beside each tensor that piles up.
		smallest := max(trend.SmallestFinding, trend.FindingShare*g.pass.Outcome().Devices[t.GPU].Explained)
		if found, isFinding := g.deviceGrowth(t, unneeded(t), smallest); g.collect(cache, t, "the cache beyond any peak", found, isFinding) > 0 {
			finding.Claims.Caches = append(finding.Claims.Caches, t)
		}
	}
	finding.Evidence = cache.evidence
	if slack := g.slackInTheWay(); slack > 0 {
		share := cache.byDevice[g.Failure.GPU]
		cache.byDevice[g.Failure.GPU] = engine.DeviceShare{Bytes: max(share.Bytes, slack), Rate: share.Rate}
		finding.Summary = "fragmentation (torch had the memory reserved, but in pieces too small to use)"
		finding.Evidence = slices.Insert(finding.Evidence, 0,
			fmt.Sprintf("%s failed with %s reserved and unused", describeRequest(g.Failure.Request), size(slack)))
	}
	if len(cache.byDevice) == 0 {
		return
	}
	if g.Failure == nil && slices.ContainsFunc(g.pass.Outcome().Findings, func(f engine.Finding) bool { return f.Cause == gpuRetained && !f.IsGuess }) {
		finding.Evidence = slices.Insert(finding.Evidence, 0, "tensors that pile up leave slack between them, so mend the "+gpuRetained.ID+" finding first")
	}
	finding.Holders = deviceHolders(finding)
	if libraries.CanExpandSegments(g.Recording) {
		finding.Remedies = []report.Remedy{remedy(libraries.ExpandableSegmentsID, libraries.ExpandableSegments)}
	}
	finding.Remedies = append(finding.Remedies, advice("pad or bucket batches to a few sizes, and run the largest first"))
	g.result.Add(finding)
}
