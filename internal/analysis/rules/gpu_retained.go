package rules

import (
	"whymem/internal/analysis/engine"
	"whymem/internal/analysis/holders"
	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/libraries"
	"whymem/internal/analysis/report"
	"whymem/internal/analysis/trend"
	"whymem/internal/record"
)

var gpuRetained = &report.Cause{
	ID:      "gpu-retained",
	Aliases: []string{"leak"},
	Brief:   "live tensors pile up on a GPU",
	Means: `More and more tensors on the device are still referred to, so torch cannot reuse their memory, and
empty_cache() frees none of it. The site is the line that allocated them; the holder is the path that keeps them. Where
only the driver's figure is known, or another library than torch allocates, the growth is certain and its cause a guess.`,
	Bad: `for batch in loader:
    outputs.append(model(batch))    # stays on the GPU, with its graph`,
	Fixed: `for batch in loader:
    outputs.append(model(batch).detach().cpu())`,
}

var gpuRetainedRule = register(engine.Rule{
	Cause: gpuRetained, Stage: engine.Devices, After: []*engine.Rule{gpuStrayContextRule}, Run: onDevices(deviceRule.findRetainedTensors),
})

// The driver's figure also rises as kernels are loaded and caches warm up, so it must rise by more than torch's.
const smallestDriverGrowth = 2 * trend.SmallestFinding

// withinPeaks corrects a floor that ends on a step's own tensors, as one of readings that fall anywhere in a step may.
// torch's count of its peak has no such luck in it, and a steady leak lifts that by just as much.
func (g deviceRule) withinPeaks(floor trend.Trend, t *ledger.GPUUsage) trend.Trend {
	needed := g.judgedPart(t, t.Needed)
	if peaks := trend.Of(g.WithoutPauses(needed.Times), needed.Bytes, 0, trend.Noise); peaks.Steady && peaks.Growth < floor.Growth {
		floor.Growth, floor.Rate, floor.To = peaks.Growth, peaks.Rate, floor.From+peaks.Growth
	}
	return floor
}

// torchSawEnough is true if torch's figures cover most of a usage, or all that it did before it went idle.
func torchSawEnough(t *ledger.GPUUsage) bool {
	if len(t.Torch) == 0 || t.Allocated.Seconds() >= t.Driver.Seconds()/2 {
		return len(t.Torch) > 0
	}
	first, last := t.Allocated.Times[0], t.Allocated.Times[len(t.Torch)-1]
	return last-first >= trend.ShortestJudged && first-t.From < last-first &&
		t.Driver.Bytes[max(t.Driver.Index(last), 0):].Peak()-t.Driver.At(last) < smallestDriverGrowth
}

func (g deviceRule) findRetainedTensors() {
	tensors, unseen := newDeviceRetention(), newDeviceRetention()
	why := "without torch's figures, whether it is live data or an allocator's cache is a guess"
	for _, t := range g.GPUUsages() {
		if g.pass.IsContextTaken(t) {
			continue
		}
		whole, isFinding := g.deviceGrowth(t, t.Driver, smallestDriverGrowth)
		if !torchSawEnough(t) {
			g.collect(unseen, t, "the memory", whole, isFinding)
			continue
		}
		live, isFinding := g.deviceGrowth(t, t.Allocated, trend.SmallestFinding)
		g.addSurvivors(tensors.retention, t, g.collect(tensors, t, "the live tensors", g.withinPeaks(live, t), isFinding))
		if outside, isFinding := g.deviceGrowth(t, t.Outside(), smallestDriverGrowth); whole.Ongoing &&
			g.collect(unseen, t, "the memory outside torch", outside, isFinding) > 0 {
			why = "torch's allocator does not have it, so another library does; whether as live data or as a cache is a guess"
		}
	}
	if tensors.bytes > 0 {
		g.result.Add(g.tensorFinding(tensors))
	}
	if unseen.bytes > 0 {
		finding := engine.Finding{
			OnDevices: unseen.byDevice, IsGuess: true, Evidence: append(unseen.evidence, why),
			Summary:  "a process takes more and more of a GPU",
			Remedies: []report.Remedy{advice("look for arrays, sessions, plans or communicators on the device that each step makes and keeps")},
		}
		finding.Holders = deviceHolders(finding)
		g.result.Add(finding)
	}
}

// addSurvivors shares a usage's growth among the sites and holders of the tensors that stayed.
func (g deviceRule) addSurvivors(r *retention, t *ledger.GPUUsage, growth float64) {
	var sum float64
	for _, holding := range t.Survivors {
		sum += float64(holding.Bytes)
	}
	for _, holding := range t.Survivors {
		if bytes := growth * float64(holding.Bytes) / sum; bytes > 0 {
			stack := holding.Stack
			if libraries.KeepsGraph(holding.Held, holding.Path) {
				stack = libraries.CallOfModel(g.Frames.Stack(stack))
			}
			origin, _ := ledger.OriginOf(g.Frames, stack, holding.Thread, t.Process.Origin)
			r.sites.Add(origin.Site, stack, bytes)
			if len(holding.Path) > 0 {
				r.holders.Add(holders.Describe(holding), holding, bytes)
			} else if holding.Reach == record.Unreached {
				r.holders.Add("nothing that the census could follow from Python", holding, bytes)
			}
		}
	}
}

func (g deviceRule) tensorFinding(r *deviceRetention) engine.Finding {
	finding := engine.Finding{
		OnDevices: r.byDevice, Summary: "live tensors pile up on the GPU", Evidence: r.evidence,
		Sites: g.pass.Sites(r.sites, r.bytes), Holders: r.holders.Names(), Holdings: r.holders.Holdings(),
		Remedies: []report.Remedy{advice("keep numbers (.item()) or copies on the host (.detach().cpu()), or keep fewer")},
	}
	holding := r.holders.Largest()
	switch known := libraries.OfDevicePath(holding.Held, holding.Path); {
	case holding.Reach == record.Unreached:
		finding.Evidence = append(finding.Evidence, "a hook, an extension or a cache in native code may keep them")
	case len(holding.Path) == 0:
		finding.Evidence = append(finding.Evidence, "what holds them is not known: "+whyNoCensus(g.pass))
	case holding.Reach == record.Garbage:
		finding.Summary = "tensors in reference cycles wait for the garbage collector, which does not see a GPU fill"
		finding.Remedies = []report.Remedy{advice("break the cycle, or call gc.collect() after each step")}
	case known != nil:
		finding.Summary, finding.Remedies[0] = known.Summary+", on the GPU", advice(known.Advice)
	}
	return finding
}
