package heap

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"whymem/internal/capture/probeipc"
	"whymem/internal/record"
	"whymem/internal/sys/clock"
	"whymem/internal/sys/procfs"
	"whymem/internal/units"
)

// Nobody knows the peak until the job is over. So the largest process gets a census of its variables whenever it is
// near its highest level and something has changed. That is a small census, and a healthy job can afford several.

const (
	// The peak of less data than this is not worth a pause.
	smallestExplained = 64 * units.MiB
	nearPeak          = 0.9
	// The next is due when the data has grown by this factor, or by the second if the last needed a snapshot.
	variablesStep, costlyVariablesStep = 1.15, 1.5
	// A GPU's first few come at smaller steps, since one may have fallen in the middle of the optimizer's first.
	finelySteppedCensuses, fineStep = 6, 1.02
	// With torch it is also due while this share of the data is from stacks that none has seen, such as a forward pass's.
	// A stack that no variable leads to is given up after some tries.
	unseenShare, triesPerStack = 0.1, 3
	// One may pause the job as long as a fork could. Together they take this much CPU time, plus this share of the run.
	variablesPause                     = 50 * time.Millisecond
	variablesAllowance, variablesShare = 250 * time.Millisecond, 0.003
	// The first minute has this share more, since it is then that a job's stacks are new.
	earlySeconds, earlyVariablesShare = 60, 0.01
	// After each comes a rest this many times as long, so that one rise does not spend the whole budget.
	restFactor = 20
	// After this many, only growth is a reason for another.
	maxVariableCensuses = 48
	// maxShares is far more than a report shows.
	maxShares = 400
)

// variablesPlan is for a process's data on the host, or on its GPUs. The rest, the need for a snapshot and the failure
// are the host's plan's, for both.
type variablesPlan struct {
	count                    int
	restsUntil               float64
	highest, level           int64 // of the process's anonymous memory, and of its data at the last census
	lines                    map[record.Frame]bool
	tries                    map[record.StackID]int
	needsSnapshot, hasFailed bool
}

// data is what the job's own code has allocated, by stack.
func (r *Reader) data(p *Process) (whole int64, byStack map[record.StackID]int64) {
	byStack = map[record.StackID]int64{}
	for source, amount := range p.heap.amounts {
		if source.Kind != record.Arena && source.Kind != record.Static && !r.Stacks.InLibraryImport(source.Stack) {
			whole, byStack[source.Stack] = whole+amount.Bytes, byStack[source.Stack]+amount.Bytes
		}
	}
	return whole, byStack
}

// PlanVariables asks for a census of variables, if one is due: in a process with tensors on a GPU, or in the largest.
func (r *Reader) PlanVariables() {
	for _, p := range r.Processes {
		if p.devices.changed && r.mayAskForVariables(p) {
			whole, byStack := p.devices.lasting(r.Tree.Now)
			v, step := &p.devices.variables, variablesStep
			if v.count < finelySteppedCensuses {
				step = fineStep
			}
			if float64(whole) >= step*float64(v.level) || v.hasUnseen(byStack) {
				r.askForVariables(p, v, whole, byStack)
			}
		}
	}
	p := r.largest()
	if p == nil || !p.heap.changed {
		return
	}
	v := &p.variables
	v.highest = max(v.highest, p.Status.Anon)
	if !r.mayAskForVariables(p) || p.heap.total-p.heap.imported < smallestExplained {
		return
	}
	whole, byStack := r.data(p)
	if v.isDue(p.Status.Anon, whole, p.runningLine()) || p.hasTorch() && v.hasUnseen(byStack) {
		r.askForVariables(p, v, whole, byStack)
	}
}

func (r *Reader) mayAskForVariables(p *Process) bool {
	budget := variablesAllowance + clock.Seconds(min(r.Tree.Now, earlySeconds)*earlyVariablesShare+r.Tree.Now*variablesShare)
	// An injected probe knows only a part of each variable.
	return p.HasCensus && p.Table != nil && r.MaxPause > 0 && !r.Tree.IsAttached && p.census.request == nil && p.census.snapshot == nil &&
		!p.variables.hasFailed && r.Tree.Now >= p.variables.restsUntil && r.census.onVariables <= budget
}

// askForVariables notes in a plan what the census is going to see.
func (r *Reader) askForVariables(p *Process, v *variablesPlan, whole int64, byStack map[record.StackID]int64) {
	if whole < smallestExplained {
		return
	}
	request := &censusRequest{mayFork: p.variables.needsSnapshot && r.mayFork(p), scope: probeipc.UserVariables, plan: v}
	// A forward pass keeps its tensors in the locals of torch's own functions.
	if p.hasTorch() {
		request.scope = probeipc.AllLocals
	}
	request.bounds = r.boundsFor(p, min(r.MaxPause, variablesPause+perGiB(forkPerGiB, p.Status.Anon)), request)
	if p.variables.needsSnapshot && !request.bounds.AllowsSnapshot {
		return
	}
	if v.lines == nil {
		v.lines, v.tries = map[record.Frame]bool{}, map[record.StackID]int{}
	}
	v.count, v.level, v.lines[p.runningLine()] = v.count+1, max(v.level, whole), true
	for stack := range byStack {
		v.tries[stack]++
	}
	p.Table.RequestCensus(request.bounds)
	p.census.request = request
}

func (p *Process) hasTorch() bool {
	return slices.ContainsFunc(p.Maps, func(m procfs.Mapping) bool { return strings.HasSuffix(m.Path, "/libc10.so") })
}

func (v *variablesPlan) isDue(anon, whole int64, line record.Frame) bool {
	isHigh := float64(anon) >= nearPeak*float64(v.highest)
	switch {
	case v.needsSnapshot:
		return isHigh && float64(whole) >= costlyVariablesStep*float64(v.level)
	case isHigh && float64(whole) >= variablesStep*float64(v.level):
		return true
	default:
		return isHigh && v.count < maxVariableCensuses && !v.lines[line] && float64(whole) >= nearPeak*float64(v.level)
	}
}

func (v *variablesPlan) hasUnseen(byStack map[record.StackID]int64) bool {
	var unseen int64
	for stack, bytes := range byStack {
		if v.tries[stack] < triesPerStack {
			unseen += bytes
		}
	}
	return v.count < maxVariableCensuses && float64(unseen) >= unseenShare*float64(v.level)
}

// concludeVariables completes the line of a census of variables.
func (r *Reader) concludeVariables(p *Process, request *censusRequest, census *record.Census) {
	v := &p.variables
	census.IsOfVariables, p.census.request = true, nil
	// It is the CPU time that counts, since a busy machine makes every pause long. One that was killed has none.
	work := time.Duration(min(p.Table.Header.Census.WorkNanoseconds, uint64(time.Hour)))
	r.census.onVariables += cmp.Or(work, variablesPause)
	v.restsUntil = r.Tree.Now + restFactor*work.Seconds()
	switch {
	case census.Status == record.OutOfTime && !v.needsSnapshot:
		v.needsSnapshot, request.plan.level = true, 0
	case census.Status == record.Crashed || census.Status == record.Stuck:
		v.hasFailed = true
	case census.Status.HasResults() && work < variablesPause/2:
		v.needsSnapshot = false
	}
	if !census.Status.HasResults() {
		return
	}
	links, labels, onDevices := p.Table.CensusResults()
	paths := r.NewPathIndex(p, links)
	for _, variable := range p.Table.CensusVariables() {
		census.Variables = append(census.Variables, p.Variable(record.Variable{
			Name: paths.name(variable.Name), File: paths.name(variable.File), Module: paths.name(variable.Module),
			Function: paths.name(variable.Function), Line: int(variable.Line), HasFinalizer: variable.HasFinalizer != 0,
		}))
	}
	census.Shares = r.sharesOf(request, labels, len(census.Variables))
	census.DeviceShares = deviceSharesOf(p, onDevices, len(census.Variables))
	complete := func(share record.Share, tries map[record.StackID]int) {
		r.Stacks.Write(share.Stack)
		if tries != nil {
			tries[share.Stack] = triesPerStack
		}
		for i, way := range share.Ways {
			share.Ways[i].Link = paths.Number(uint32(way.Link))
		}
	}
	for _, share := range census.Shares {
		complete(share, v.tries)
	}
	for _, share := range census.DeviceShares {
		complete(share.Share, p.devices.variables.tries)
	}
	census.Links = paths.Links
}

func wayOf(label probeipc.Label) record.Way {
	return record.Way{Variable: int(label.Variable), Link: int(label.Link), Hops: int(label.Hops), IsHeldElsewhere: ReachOf(label) == record.External}
}

// sharesOf adds up the blocks, and the buffers in pools, that have the same stack and the same ways to them.
func (r *Reader) sharesOf(request *censusRequest, labels []probeipc.Label, variables int) []record.Share {
	type part struct {
		slot   uint32
		buffer uint64
	}
	ways, sizes, inBuffers := map[part][]record.Way{}, map[part]int64{}, map[uint32]int64{}
	for _, label := range labels {
		if !request.saw(label) || label.Bytes > largestBlock || label.Variable > uint64(variables) {
			continue
		}
		at := part{label.Slot, label.Buffer}
		ways[at] = append(ways[at], wayOf(label))
		more := max(int64(label.Bytes)-sizes[at], 0)
		sizes[at], inBuffers[at.slot] = sizes[at]+more, inBuffers[at.slot]+more
	}
	shares := map[string]record.Share{}
	for at, its := range ways {
		block := &request.blocks[at.slot]
		fraction := float64(sizes[at]) / float64(max(block.resident, inBuffers[at.slot], 1))
		if at.buffer == 0 && inBuffers[at.slot] == 0 {
			fraction = 1
		}
		for source, bytes := range block.sources() {
			if bytes = int64(fraction * float64(bytes)); bytes > 0 && !r.Stacks.InLibraryImport(source.Stack) {
				key := fmt.Sprint(source.Stack, its)
				shares[key] = record.Share{Stack: source.Stack, Bytes: shares[key].Bytes + bytes, Ways: slices.Clone(its)}
			}
		}
	}
	largest := slices.SortedFunc(maps.Values(shares), func(a, b record.Share) int { return cmp.Compare(b.Bytes, a.Bytes) })
	return largest[:min(len(largest), maxShares)]
}
