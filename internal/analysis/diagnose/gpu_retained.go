package diagnose

import (
	"fmt"
	"slices"

	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/trend"
	"whymem/internal/record"
	"whymem/internal/units"
)

var gpuRetained = Cause{
	Name:  "gpu-retained",
	Brief: "live tensors pile up on a GPU",
	Means: `More and more tensors on the device are still referred to, so torch cannot reuse their memory, and
empty_cache() frees none of it. The site is the line that allocated them; the holder is the path that keeps them. Where
only the driver's figure is known, or another library than torch allocates, the growth is certain and its cause a guess.`,
	Bad: `for batch in loader:
    outputs.append(model(batch))    # stays on the GPU, with its graph`,
	Fixed: `for batch in loader:
    outputs.append(model(batch).detach().cpu())`,
}

const (
	// The driver's figure also rises as kernels are loaded and caches warm up, so it must rise by more than torch's.
	smallestDriverGrowth = 2 * smallestFinding
	// A process that uses a device for less than this share of the run, and less than this many seconds, may do no
	// more than load something.
	briefShare, briefSeconds = 0.25, 60
	// Loading a model raises memory in at least this share of the readings; a leak of whole models rests between them.
	rampShare = 2.0 / 3
)

// deviceGrowth judges one track of a tenancy, and reports whether its growth is enough for a finding.
func (g *gpuAnalysis) deviceGrowth(t *ledger.Tenancy, track ledger.Track, smallest float64) (trend.Trend, bool) {
	seconds, failed := track.Seconds(), g.ranOutOn(t.GPU)
	if seconds < shortestJudged || !failed && seconds < min(briefShare*g.Duration(), briefSeconds) {
		return trend.Trend{}, false
	}
	if failed && g.loadsModelIn(g.failure.stack) && isRamp(track) {
		return trend.Trend{}, false
	}
	clock := withoutPauses(g.Ledger, track.Times)
	threshold := max(smallest, findingShare*max(trend.Median(t.Driver.Bytes), trend.Median(t.Reserved.Bytes)))
	whole := deviceTrend(clock, track.Bytes, 0)
	// Any growth may be what fills a device, however small its share.
	if whole.Ongoing && whole.Growth >= smallest && (whole.Growth >= threshold || failed || whole.Steady && seconds >= longRun) {
		return whole, true
	}
	for span := seconds / zoom; failed && span >= shortestJudged; span /= zoom {
		first := track.Index(track.Times[len(track.Times)-1] - span)
		if closer := deviceTrend(clock, track.Bytes, first); len(clock)-first >= fewestZoomed && closer.Ongoing && closer.Growth >= threshold {
			return closer, true
		}
	}
	return whole, false
}

// deviceTrend allows for readings that each catch a step at another point. Few of them catch its trough, so the floor
// can rise by luck; a leak lifts the high readings as well.
func deviceTrend(clock []float64, bytes ledger.Series, first int) trend.Trend {
	t := trend.Of(clock, bytes, first, noise)
	if t.Teeth < t.Growth/4 || t.Growth == 0 {
		return t
	}
	upperQuartile := func(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)*3/4] }
	third := (t.Last - first + 3) / 3
	// An even leak lifts them by two thirds of its growth.
	if upperQuartile(bytes[t.Last+1-third:t.Last+1])-upperQuartile(bytes[first:first+third]) < t.Growth/3 {
		return trend.Trend{}
	}
	return t
}

func isRamp(track ledger.Track) bool {
	var rises, since int
	for i := 1; i < len(track.Bytes); i++ {
		if track.Bytes[i] > track.Bytes[i-1] {
			rises++
		}
		if rises > 0 {
			since++
		}
	}
	return float64(rises) >= rampShare*float64(since)
}

const liveTensors = "the live tensors"

// deviceRetention collects the growth of the tenancies that share a finding.
type deviceRetention struct {
	*retention
	byDevice map[*ledger.GPU]float64
	evidence []string
}

func newDeviceRetention() *deviceRetention {
	return &deviceRetention{retention: newRetention(), byDevice: map[*ledger.GPU]float64{}}
}

// collect judges a track, and takes its growth if that is a finding.
func (g *gpuAnalysis) collect(r *deviceRetention, t *ledger.Tenancy, what string, track ledger.Track, smallest float64) (growth float64) {
	found, isFinding := g.deviceGrowth(t, track, smallest)
	if what == liveTensors {
		found = g.withinPeaks(found, t)
	}
	if g.grown[t.GPU] += found.Growth; !isFinding {
		return 0
	}
	r.bytes, r.rate = r.bytes+found.Growth, r.rate+found.Rate
	r.byDevice[t.GPU] += found.Growth
	g.rates[t.GPU] += found.Rate
	if len(r.evidence) < mostHolders {
		r.evidence = append(r.evidence, fmt.Sprintf("on %s, %s of process %d rose from %s to %s",
			t.GPU.Label(), what, t.Process.PID, size(found.From), size(found.To)))
	}
	return found.Growth
}

// withinPeaks corrects a floor that ends on a step's own tensors, as one of readings that fall anywhere in a step may.
// torch's count of its peak has no such luck in it, and a steady leak lifts that by just as much.
func (g *gpuAnalysis) withinPeaks(floor trend.Trend, t *ledger.Tenancy) trend.Trend {
	if peaks := trend.Of(withoutPauses(g.Ledger, t.Needed.Times), t.Needed.Bytes, 0, noise); peaks.Steady && peaks.Growth < floor.Growth {
		floor.Growth, floor.Rate, floor.To = peaks.Growth, peaks.Rate, floor.From+peaks.Growth
	}
	return floor
}

func (g *gpuAnalysis) findRetainedTensors() {
	tensors, unseen := newDeviceRetention(), newDeviceRetention()
	why := "without torch's figures, whether it is live data or an allocator's cache is a guess"
	for _, t := range g.Tenancies() {
		switch {
		case g.strays[t]:
		case t.Allocated.Seconds() < t.Driver.Seconds()/2 || len(t.Torch) == 0:
			g.collect(unseen, t, "the memory", t.Driver, smallestDriverGrowth)
		default:
			g.addSurvivors(tensors.retention, t, g.collect(tensors, t, liveTensors, t.Allocated, smallestFinding))
			if whole, _ := g.deviceGrowth(t, t.Driver, smallestDriverGrowth); whole.Ongoing &&
				g.collect(unseen, t, "the memory outside torch", t.Outside(), smallestDriverGrowth) > 0 {
				why = "torch's allocator does not have it, so another library does; whether as live data or as a cache is a guess"
			}
		}
	}
	if tensors.bytes > 0 {
		g.add(g.tensorFinding(tensors), tensors.byDevice)
	}
	if unseen.bytes > 0 {
		finding := Finding{
			Cause: gpuRetained.Name, BytesPerSecond: unseen.rate, IsGuess: true, Evidence: append(unseen.evidence, why),
			Summary:  "a process takes more and more of a GPU",
			Remedies: []Remedy{advice("look for arrays, sessions, plans or communicators on the device that each step makes and keeps")},
		}
		for _, gpu := range g.largestFirst(unseen.byDevice) {
			finding.Holders = append(finding.Holders, deviceHolder(gpu))
		}
		g.add(finding, unseen.byDevice)
	}
}

// addSurvivors shares a tenancy's growth among the sites and holders of the tensors that stayed.
func (g *gpuAnalysis) addSurvivors(r *retention, t *ledger.Tenancy, growth float64) {
	var sum float64
	for _, holding := range t.Survivors {
		sum += float64(holding.Bytes)
	}
	for _, holding := range t.Survivors {
		if bytes := growth * float64(holding.Bytes) / sum; bytes > 0 {
			origin, _ := ledger.OriginOf(g.Frames, holding.Stack, holding.Thread, t.Process.Origin)
			r.sites.add(origin.Site, holding.Stack, bytes)
			if len(holding.Path) > 0 {
				r.holders.add(describeHolding(holding), holding, bytes)
			} else if holding.Reach == record.Unreached {
				r.holders.add("nothing that the census could follow from Python", holding, bytes)
			}
		}
	}
}

func (g *gpuAnalysis) tensorFinding(r *deviceRetention) Finding {
	finding := Finding{
		Cause: gpuRetained.Name, BytesPerSecond: r.rate, Summary: "live tensors pile up on the GPU", Evidence: r.evidence,
		Sites: g.sites(r.sites, r.bytes), Holders: r.holders.names(),
		Remedies: []Remedy{advice("keep numbers (.item()) or copies on the host (.detach().cpu()), or keep fewer")},
	}
	holding := r.holders.largest()
	// The last shape is any tensor, for which the advice above is better.
	at := slices.IndexFunc(shapes[:len(shapes)-1], func(s shape) bool { return s.fits(holding) })
	switch {
	case holding.Reach == record.Unreached:
		finding.Evidence = append(finding.Evidence, "a hook, an extension or a cache in native code may keep them")
	case len(holding.Path) == 0:
		finding.Evidence = append(finding.Evidence, "what holds them is not known: "+g.whyNoCensus())
	case holding.Reach == record.Garbage:
		finding.Summary = "tensors in reference cycles wait for the garbage collector, which does not see a GPU fill"
		finding.Remedies = []Remedy{advice("break the cycle, or call gc.collect() after each step")}
	case at >= 0:
		finding.Summary, finding.Remedies[0] = shapes[at].summary+", on the GPU", advice("%s", shapes[at].advice)
	}
	return finding
}

// describeRequest says what an allocation that failed had asked for, if that is known.
func describeRequest(bytes float64) string {
	if bytes <= 0 {
		return "an allocation"
	}
	return "a request for " + units.Bytes(int64(bytes))
}
