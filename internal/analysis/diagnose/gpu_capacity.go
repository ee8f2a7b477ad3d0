package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"whymem/internal/analysis/ledger"
	"whymem/internal/units"
)

// Describe names a process that is not the job's: "process 4242 (python, alice)".
func (t GPUTenant) Describe() string {
	name := fmt.Sprint("process ", t.PID)
	details := slices.DeleteFunc([]string{t.Program, t.User}, func(detail string) bool { return detail == "" })
	if t.IsUnattributed {
		details = append(details, "unattributed")
	}
	if len(details) > 0 {
		name += " (" + strings.Join(details, ", ") + ")"
	}
	return name
}

// foreignBytes is what is known not to be the job's on a device at a time.
func foreignBytes(gpu *ledger.GPU, time float64) (bytes float64) {
	reading := gpu.ReadingAt(time)
	isNamed := slices.ContainsFunc(gpu.Tenancies, func(t *ledger.Tenancy) bool { return len(t.Driver.Times) > 0 })
	if len(gpu.Tenancies) == 0 && !slices.ContainsFunc(othersIn(reading), func(t GPUTenant) bool { return t.IsUnattributed }) {
		return float64(max(reading.Used, 0))
	}
	for _, other := range othersIn(reading) {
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
	present := slices.DeleteFunc(slices.Clone(gpu.Tenancies), func(t *ledger.Tenancy) bool { return !t.Exists(time) })
	isSized := !slices.ContainsFunc(present, func(t *ledger.Tenancy) bool { return t.Driver.At(time) < 0 })
	others := othersIn(reading)
	switch {
	case own == 0 && (!isSized || slices.ContainsFunc(others, func(t GPUTenant) bool { return t.IsUnattributed })):
		holders[0] = "the job's part is unknown"
	case own == 0:
		holders[0] = "the job held nothing"
	case !isSized:
		holders[0] = "the job held at least " + size(own)
	case len(present) > 1:
		holders[0] += fmt.Sprintf(" in %d processes", len(present))
	}
	const mostNamed = 3
	unlisted := float64(reading.Used) - own
	for i, other := range others {
		amount := "an unknown amount"
		if isSized = isSized && other.Bytes != nil; other.Bytes != nil {
			amount, unlisted = units.Bytes(*other.Bytes), unlisted-float64(*other.Bytes)
		}
		if i < mostNamed {
			holders = append(holders, other.Describe()+" "+amount)
		}
	}
	if len(others) > mostNamed {
		holders = append(holders, units.Plural(len(others)-mostNamed, "smaller process", "smaller processes"))
	}
	if isSized && unlisted >= max(findingShare*float64(gpu.Total), smallestContext) {
		holders = append(holders, "processes that the driver does not list "+size(unlisted))
	} else if len(others) == 0 && len(gpu.Readings) > 0 && gpu.Trouble == "" {
		holders = append(holders, "and no other process was listed")
	}
	return "of " + capacityOf(gpu) + ", " + strings.Join(holders, ", ")
}

// findFullDevice makes the device the limit of an over-capacity, unless other findings would have made room.
func (g *gpuAnalysis) findFullDevice() {
	f := g.failure
	if f == nil || f.isStray {
		return
	}
	own, foreign, explained := f.gpu.Held(f.time), foreignBytes(f.gpu, f.time), g.explained[f.gpu]
	if explained > 0 && (explained >= f.shortfall() || explained >= explainingShare*own) {
		return
	}
	bytes := max(own, f.allocated+max(f.slack, 0)) + max(f.request, 0) - explained
	finding := Finding{
		Cause: overCapacity.Name, Summary: "the job needs more than " + capacityOf(f.gpu), Holders: []string{capacityOf(f.gpu)},
		Evidence: []string{describeRequest(f.request) + " failed, and the job had not been growing towards that"},
		Remedies: []Remedy{advice("use smaller batches, lower precision or activation checkpointing, or a larger GPU")},
		IsGuess:  f.isGuess, IsSizeUnknown: bytes <= 0,
	}
	if t := f.tenancy; t == nil || max(t.Driver.Seconds(), t.Allocated.Seconds()) < shortestJudged {
		finding.Evidence[0] = describeRequest(f.request) + " failed, too soon to tell how much more the job would have taken"
	}
	if f.isGuess {
		finding.Evidence = []string{"no CUDA error was seen, so it is a guess from the failed exit and the full device"}
	}
	if foreign >= max(f.shortfall(), explainingShare*own, 1) {
		finding.Summary = fmt.Sprintf("other processes hold %s of %s, which leaves the job too little", size(foreign), capacityOf(f.gpu))
		finding.Remedies = slices.Insert(finding.Remedies, 0, advice("choose a free GPU with CUDA_VISIBLE_DEVICES, or wait for this one"))
	}
	for _, other := range othersIn(f.gpu.ReadingAt(f.time)) {
		if len(finding.Holders) <= mostHolders {
			finding.Holders = append(finding.Holders, other.Describe())
		}
	}
	if g.callIn(f.stack) == loadCall {
		finding.Remedies = slices.Insert(finding.Remedies, 0, Remedy{Text: loadCall.advice})
	}
	if g.loading.lazyWouldHelp {
		finding.Remedies = append(finding.Remedies, cudaLazy)
	}
	sites := newTally()
	origin, _ := ledger.OriginOf(g.Frames, f.stack)
	sites.add(origin.Site, f.stack, 1)
	finding.Sites = g.sites(sites, max(f.request, 0))
	g.add(finding, map[*ledger.GPU]float64{f.gpu: max(bytes, 0)})
}

// noteFailures says first of all who held a device that ran out, and tells of the errors that the job got over.
func (g *gpuAnalysis) noteFailures() {
	if f := g.failure; f != nil {
		g.report.Notes = slices.Insert(g.report.Notes, 0, whoHeld(f.gpu, f.time))
		return
	}
	g.noteClosedDevice()
	refused := slices.DeleteFunc(g.Tenancies(), func(t *ledger.Tenancy) bool { return lastRefusal(t) < 0 })
	if len(refused) > 0 {
		t := slices.MaxFunc(refused, func(a, b *ledger.Tenancy) int { return cmp.Compare(lastRefusal(a), lastRefusal(b)) })
		errors := units.Plural(int(t.Torch[len(t.Torch)-1].Failures), "CUDA out-of-memory error", "CUDA out-of-memory errors")
		g.note("process %d caught %s and went on; %s", t.Process.PID, errors, whoHeld(t.GPU, lastRefusal(t)))
	}
}
