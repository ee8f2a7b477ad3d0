package diagnose

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"whymem/internal/analysis/ledger"
	"whymem/internal/units"
)

// gpuAnalysis is the state that the rules for GPUs share. They run when the host has been judged, so that device
// memory is in none of the host's sums.
type gpuAnalysis struct {
	*analysis
	failure  *gpuFailure
	loading  moduleLoading
	findings []Finding
	// strays do no work, and hoards have a cache that grows.
	strays, hoards map[*ledger.Tenancy]bool
	// grown is each device's growth. Rates and explained count only what is in a finding.
	grown, rates, explained map[*ledger.GPU]float64
}

// IsOnGPU reports whether the finding's bytes are device memory.
func (f Finding) IsOnGPU() bool { return len(f.GPUs) > 0 }

func (a *analysis) concludeGPUs() {
	g := &gpuAnalysis{
		analysis: a, loading: a.moduleLoading(), strays: map[*ledger.Tenancy]bool{}, hoards: map[*ledger.Tenancy]bool{},
		grown: map[*ledger.GPU]float64{}, rates: map[*ledger.GPU]float64{}, explained: map[*ledger.GPU]float64{},
	}
	r := a.report
	r.GPUs, r.Suggestions = []GPU{}, []Remedy{}
	g.failure = g.findFailure()
	g.findStrayContexts()
	g.findRetainedTensors()
	g.findTorchSlack()
	g.findFullDevice()
	g.describeDevices()
	g.noteEagerLoading()
	g.noteFailures()
	g.warnOfDriver()
	if len(g.findings) == 0 {
		return
	}
	bySize := func(a, b Finding) int { return cmp.Compare(b.Bytes, a.Bytes) }
	slices.SortStableFunc(g.findings, bySize)
	switch {
	case r.Verdict != Problem:
		r.Headline = g.headline()
	case g.failure != nil && !a.death.ofMemory:
		r.Headline = g.headline() + "; on the host, " + r.Headline
	default:
		r.Headline += "; and " + g.headline()
	}
	r.Verdict, r.Findings = Problem, append(r.Findings, g.findings...)
	slices.SortStableFunc(r.Findings, bySize)
}

// add takes a finding, with its bytes on each device.
func (g *gpuAnalysis) add(finding Finding, bytes map[*ledger.GPU]float64) {
	for _, gpu := range g.largestFirst(bytes) {
		finding.GPUs = append(finding.GPUs, gpu.Label())
		finding.Bytes += int64(bytes[gpu])
		g.explained[gpu] += bytes[gpu]
	}
	if finding.BytesPerSecond > 0 && g.report.Steps != nil {
		if steps := g.trendWithin(g.Steps, 0); steps.Rate > 0 {
			finding.BytesPerStep = new(math.Round(finding.BytesPerSecond / steps.Rate))
		}
	}
	g.findings = append(g.findings, withLists(finding))
}

func (g *gpuAnalysis) largestFirst(bytes map[*ledger.GPU]float64) []*ledger.GPU {
	gpus := slices.DeleteFunc(slices.Clone(g.GPUs), func(gpu *ledger.GPU) bool { _, has := bytes[gpu]; return !has })
	slices.SortStableFunc(gpus, func(a, b *ledger.GPU) int { return cmp.Compare(bytes[b], bytes[a]) })
	return gpus
}

// deviceHolder leads with "gpu:N", which is how people search for a device in their reports.
func deviceHolder(gpu *ledger.GPU) string {
	if gpu.Index < 0 {
		return gpu.Label()
	}
	return fmt.Sprintf("gpu:%d, that is %s", gpu.Index, gpu.Label())
}

// capacityOf names a device as a limit: "the 80 GiB of cuda:0 (nvidia-smi 0)".
func capacityOf(gpu *ledger.GPU) string {
	if gpu.Total <= 0 {
		return "the memory of " + gpu.Label()
	}
	return "the " + units.Bytes(gpu.Total) + " of " + gpu.Label()
}

// secondsLeft is when the growth that was found would fill a device, or nil.
func (g *gpuAnalysis) secondsLeft(gpu *ledger.GPU) *float64 {
	if g.rates[gpu] <= 0 || g.ranOutOn(gpu) {
		return nil
	}
	var last, unneeded float64
	for _, tenancy := range gpu.Tenancies {
		last = max(last, peakTime(tenancy.Driver), peakTime(tenancy.Needed))
	}
	for _, tenancy := range gpu.Tenancies {
		// Tensors fill the cache that no step has needed before they take more of the device.
		if tenancy.Exists(last) && !g.hoards[tenancy] {
			unneeded += max(tenancy.Reserved.At(last)-tenancy.Needed.At(last), 0)
		}
	}
	if free := gpu.Free(last); free >= 0 {
		return new(WholeSecondsLeft((free+unneeded)/g.rates[gpu], false))
	}
	return nil
}

func (g *gpuAnalysis) headline() string {
	if f := g.failure; f != nil {
		if rate := g.rates[f.gpu]; rate > 0 {
			return f.sentence() + "; the job had been growing there by " + units.Rate(rate)
		}
		return f.sentence()
	}
	var soonest *ledger.GPU
	left := math.Inf(1)
	for _, gpu := range g.largestFirst(g.rates) {
		if seconds := *cmp.Or(g.secondsLeft(gpu), new(math.Inf(1))); soonest == nil || seconds < left {
			soonest, left = gpu, seconds
		}
	}
	switch first := g.findings[0]; {
	case soonest != nil && !math.IsInf(left, 1):
		return fmt.Sprintf("GPU memory grows by %s; at this rate it fills %s in %s",
			units.Rate(g.rates[soonest]), capacityOf(soonest), units.Duration(left))
	case soonest != nil:
		return fmt.Sprintf("GPU memory grows by %s on %s", units.Rate(g.rates[soonest]), soonest.Label())
	case first.IsSizeUnknown:
		return "the job takes memory on " + first.GPUs[0] + " for no work"
	default:
		return fmt.Sprintf("the job takes %s on %s for no work", units.Bytes(first.Bytes), first.GPUs[0])
	}
}

// unattributedOn is what the processes that may be the job's held on a device.
func unattributedOn(gpu *ledger.GPU) (track ledger.Track) {
	for _, reading := range gpu.Readings {
		var bytes float64
		for _, tenant := range reading.Tenants {
			if tenant.Unattributed {
				bytes += float64(max(tenant.Bytes, 1))
			}
		}
		track.Add(reading.Time, bytes)
	}
	return track
}

// mayUse reports whether processes on a device that could not be attributed are likely to be the job's. They are not
// where the driver named the job's own, nor if they stood still through a job that never loaded the driver.
func (g *gpuAnalysis) mayUse(gpu *ledger.GPU) bool {
	held := unattributedOn(gpu).Bytes
	if held.Peak() == 0 || slices.ContainsFunc(g.Tenancies(), func(t *ledger.Tenancy) bool { return len(t.Driver.Times) > 0 }) {
		return false
	}
	if len(g.GPU.Torch) > 0 {
		return len(gpu.Tenancies) > 0
	}
	return g.loadsDriver() || slices.Min(held) < held.Peak()
}

func (g *gpuAnalysis) warnOfDriver() {
	r := g.report
	warn := func(format string, arguments ...any) {
		r.Warnings = append(r.Warnings, fmt.Sprintf(format, arguments...))
	}
	if trouble := g.GPU.Driver.Trouble; trouble != "" && len(g.GPU.Samples) > 0 {
		warn("GPU memory is unknown after %s: %s", units.Duration(g.GPU.Samples[len(g.GPU.Samples)-1].Time), trouble)
	} else if trouble != "" {
		warn("GPU memory is unknown: %s", trouble)
	}
	var unattributed, unsized []string
	for _, gpu := range g.GPUs {
		switch {
		case gpu.Trouble != "" && (len(gpu.Tenancies) > 0 || len(r.GPUs) == 0 && g.loadsDriver()):
			warn("%s could not be read in full: %s", gpu.Label(), gpu.Trouble)
		case g.mayUse(gpu):
			unattributed = append(unattributed, gpu.Label())
		case len(gpu.Tenancies) > 0 && len(gpu.Readings) > 0 && !slices.ContainsFunc(gpu.Tenancies, isSizedOrBrief):
			unsized = append(unsized, gpu.Label())
		}
	}
	if len(unattributed) > 0 {
		warn("processes on %s are unattributed, and may be the job's; in a container, --pid=host would tell", some(unattributed))
	}
	if len(unsized) > 0 {
		warn("the driver did not say how much the job holds on %s", some(unsized))
	}
}

// isSizedOrBrief is true unless the driver had time to give a tenancy's size, and did not.
func isSizedOrBrief(t *ledger.Tenancy) bool {
	return len(t.Driver.Times) > 0 || t.To-t.From < shortestJudged
}

// some lists the first two of some names, and counts the rest.
func some(names []string) string {
	const shown = 2
	if len(names) <= shown {
		return strings.Join(names, " and ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}
