package rules

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"whymem/internal/analysis/cuda"
	"whymem/internal/analysis/engine"
	"whymem/internal/analysis/holders"
	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/libraries"
	"whymem/internal/analysis/peak"
	"whymem/internal/analysis/report"
	"whymem/internal/analysis/trend"
	"whymem/internal/units"
)

var (
	fullDeviceRule = register(engine.Rule{
		Cause: overCapacity, Stage: engine.Devices, After: []*engine.Rule{gpuSlackRule}, Run: onDevices(deviceRule.findFullDevice),
	})
	_ = register(engine.Rule{Stage: engine.Devices, After: []*engine.Rule{fullDeviceRule, eagerLoadingRule}, Run: onDevices(deviceRule.noteFailures)})
)

// foreignBytes is what is known not to be the job's on a device at a time.
func foreignBytes(gpu *ledger.GPU, time float64) (bytes float64) {
	reading := gpu.ReadingAt(time)
	isNamed := slices.ContainsFunc(gpu.Usages, func(t *ledger.GPUUsage) bool { return len(t.Driver.Times) > 0 })
	if len(gpu.Usages) == 0 && !slices.ContainsFunc(cuda.OthersIn(reading), func(t report.GPUTenant) bool { return t.IsUnattributed }) {
		return float64(max(reading.Used, 0))
	}
	for _, other := range cuda.OthersIn(reading) {
		if other.Bytes != nil && (!other.IsUnattributed || isNamed) {
			bytes += float64(*other.Bytes)
		}
	}
	return bytes
}

// whoHeld says who had a device at a time.
func whoHeld(gpu *ledger.GPU, time float64) string {
	reading, own := gpu.ReadingAt(time), gpu.Held(time)
	holders := []string{"the job held " + size(own)}
	present := slices.DeleteFunc(slices.Clone(gpu.Usages), func(t *ledger.GPUUsage) bool { return !t.Exists(time) })
	isSized := !slices.ContainsFunc(present, func(t *ledger.GPUUsage) bool { return t.Driver.At(time) < 0 })
	others := cuda.OthersIn(reading)
	switch {
	case own == 0 && (!isSized || slices.ContainsFunc(others, func(t report.GPUTenant) bool { return t.IsUnattributed })):
		holders[0] = "the job's part is unknown"
	case own == 0:
		holders[0] = "the job held nothing"
	case !isSized:
		holders[0] = "the job held at least " + size(own)
	case len(present) > 1:
		holders[0] += fmt.Sprintf(" in %d processes", len(present))
	}
	const maxNamed = 3
	unlisted := float64(reading.Used) - own
	for i, other := range others {
		amount := "an unknown amount"
		isSized = isSized && other.Bytes != nil
		if other.Bytes != nil {
			amount, unlisted = units.Bytes(*other.Bytes), unlisted-float64(*other.Bytes)
		}
		if i < maxNamed {
			holders = append(holders, other.Describe()+" "+amount)
		}
	}
	if len(others) > maxNamed {
		holders = append(holders, units.Plural(len(others)-maxNamed, "smaller process", "smaller processes"))
	}
	if isSized && unlisted >= max(trend.FindingShare*float64(gpu.Total), cuda.SmallestContext) {
		holders = append(holders, "processes that the driver does not list "+size(unlisted))
	} else if len(others) == 0 && len(gpu.Readings) > 0 && gpu.Trouble == "" {
		holders = append(holders, "and no other process was listed")
	}
	return "of " + report.Capacity(gpu.Label(), gpu.Total) + ", " + strings.Join(holders, ", ")
}

// findFullDevice makes the device the limit of an over-capacity, unless other findings would have made room.
func (g deviceRule) findFullDevice() {
	f := g.Failure
	if f == nil || f.IsStray {
		return
	}
	own, foreign, explained := f.GPU.Held(f.Time), foreignBytes(f.GPU, f.Time), g.pass.Outcome().Devices[f.GPU].Explained
	if explained > 0 && (explained >= f.Shortfall() || explained >= explainingShare*own) {
		return
	}
	bytes := max(own, f.Allocated+max(f.Slack, 0)) + max(f.Request, 0) - explained
	capacity := report.Capacity(f.GPU.Label(), f.GPU.Total)
	finding := engine.Finding{
		OnDevices: onOne(f.GPU, max(bytes, 0)), Sites: g.pass.SiteOf(f.Stack, max(f.Request, 0)),
		Summary: "the job needs more than " + capacity, Holders: []string{capacity},
		Evidence: []string{describeRequest(f.Request) + " failed, and the job had not been growing towards that"},
		Remedies: []report.Remedy{advice("use smaller batches, lower precision or activation checkpointing, or a larger GPU")},
		IsGuess:  f.IsGuess, IsSizeUnknown: bytes <= 0,
	}
	if t := f.Usage; t == nil || max(t.Driver.Seconds(), t.Allocated.Seconds()) < trend.ShortestJudged {
		finding.Evidence[0] = describeRequest(f.Request) + " failed, too soon to tell how much more the job would have taken"
	}
	if f.Allowed > 0 {
		finding.Summary = fmt.Sprintf("the job needs more than the %s that set_per_process_memory_fraction allows it", size(f.Allowed))
	}
	if held := peak.OnDevice(g.pass, f.Usage); held != nil && f.Usage.AtPeak.Refused > 0 {
		tally := peak.SitesOnDevice(g.pass, f.Usage)
		blameLargestPart(&finding, held, g.pass.Sites(tally, tally.Sum()))
	}
	if f.IsGuess {
		finding.Evidence = []string{"no CUDA error was seen, so it is a guess from the failed exit and the full device"}
	}
	if foreign >= max(f.Shortfall(), explainingShare*own, 1) {
		finding.Summary = fmt.Sprintf("other processes hold %s of %s, which leaves the job too little", size(foreign), capacity)
		finding.Remedies = slices.Insert(finding.Remedies, 0, advice("choose a free GPU with CUDA_VISIBLE_DEVICES, or wait for this one"))
	}
	for _, other := range cuda.OthersIn(f.GPU.ReadingAt(f.Time)) {
		if len(finding.Holders) <= holders.MaxNamed {
			finding.Holders = append(finding.Holders, other.Describe())
		}
	}
	if g.CallIn(f.Stack) == libraries.LoadCall {
		finding.Remedies = slices.Insert(finding.Remedies, 0, advice(libraries.LoadCall.Advice))
	}
	if g.Loading.LazyWouldHelp {
		finding.Remedies = append(finding.Remedies, lazyLoading)
	}
	g.result.Add(finding)
}

// blameLargestPart puts what was in the way in place of the last request, which is only the one that did not fit.
func blameLargestPart(finding *engine.Finding, held *report.Peak, sites engine.Sites) {
	if len(held.Parts) == 0 || len(sites.Listed) == 0 {
		return
	}
	largest := slices.MaxFunc(held.Parts, func(a, b report.Part) int { return cmp.Compare(a.Bytes, b.Bytes) })
	finding.Summary += fmt.Sprintf("; %s took %s of it", largest.Name, units.Bytes(largest.Bytes))
	finding.Sites = sites
	finding.Evidence = append(finding.Evidence, "the size is what it had asked for by then; the whole step may need much more")
	if len(held.Advice) > 0 {
		finding.Remedies = nil
	}
	for i, saving := range held.Advice {
		if finding.Remedies = append(finding.Remedies, saving.Remedy); i == 0 && largest.Name == libraries.Activations.String() {
			finding.Remedies = append(finding.Remedies, advice(libraries.NoGradOrDetach))
		}
	}
}

// noteFailures says first of all who held a device that ran out, and tells of the errors that the job got over.
func (g deviceRule) noteFailures() {
	if slices.ContainsFunc(g.GPUUsages(), func(t *ledger.GPUUsage) bool {
		return t.AtPeak == nil && t.Needed.Bytes.Peak() >= trend.SmallestFinding
	}) {
		g.result.Note("torch did not report its allocations (it does not with cudaMallocAsync), so the GPU's memory has totals and no lines")
	}
	if f := g.Failure; f != nil {
		g.result.LeadNote = whoHeld(f.GPU, f.Time)
		return
	}
	g.noteClosedDevice()
	refused := slices.DeleteFunc(g.GPUUsages(), func(t *ledger.GPUUsage) bool { return cuda.LastRefusal(t) < 0 })
	if len(refused) > 0 {
		t := slices.MaxFunc(refused, func(a, b *ledger.GPUUsage) int { return cmp.Compare(cuda.LastRefusal(a), cuda.LastRefusal(b)) })
		errors := units.Plural(int(t.Torch[len(t.Torch)-1].Failures), "CUDA out-of-memory error", "CUDA out-of-memory errors")
		g.result.Note("process %d caught %s and went on; %s", t.Process.PID, errors, whoHeld(t.GPU, cuda.LastRefusal(t)))
	}
}

// noteClosedDevice tells of a job that failed, with no error seen, while its cuda:0 had no room for a context. Any
// other error would look the same, so this is no finding.
func (g deviceRule) noteClosedDevice() {
	if !g.HasFailed() || len(g.GPUUsages()) == 0 && !g.LoadsDriver() {
		return
	}
	for _, gpu := range g.GPUs {
		if free := gpu.Free(g.End.Time); len(gpu.Usages) == 0 && slices.Contains(gpu.Ordinals, 0) && free >= 0 && free < cuda.LazyContext {
			g.result.Note("the job failed while cuda:0 was full, where any CUDA call that names no device goes: %s", whoHeld(gpu, g.End.Time))
			return
		}
	}
}
