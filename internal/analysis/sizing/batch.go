package sizing

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"whymem/internal/analysis/cuda"
	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/libraries"
	"whymem/internal/analysis/report"
	"whymem/internal/limit"
	"whymem/internal/units"
)

// torch rounds its blocks up and cannot use every gap between them. On a device that is nearly full that costs about a
// tenth of the tensors; this leaves half as much again.
const slackShare = 0.15

// Footprint is what one run needed of a device or of the host.
type Footprint struct {
	// Peak includes Fixed, the part that no batch size changes. All else is taken to grow with the batch.
	Peak, Fixed float64
	// Overhead is beside the peak: a context, and other processes. Slack is a share of the peak.
	Overhead, Slack float64
	// IsOfBatch is set if the peak is mostly the batch's. That of a small batch may be the optimizer's step instead.
	IsOfBatch, Grows bool
}

// BatchLimit is how large a batch one device or the host allows.
type BatchLimit struct {
	Name          string `json:"name"`
	CapacityBytes int64  `json:"capacity_bytes"`
	// FixedBytes and BytesPerItem are without the margin.
	FixedBytes   int64 `json:"fixed_bytes"`
	BytesPerItem int64 `json:"bytes_per_item"`
	LargestBatch int   `json:"largest_batch"`
	// IsFromTwoRuns is set if BytesPerItem was measured. From one run it is an upper bound.
	IsFromTwoRuns bool `json:"is_from_two_runs"`
	// Grows is set if a longer run would fill it at any batch.
	Grows bool `json:"grows"`
	// isInverted is set if a larger batch took clearly less.
	isInverted bool
}

type batchPoint struct {
	Footprint
	batch float64
}

// onDevice returns nil without torch's figures.
func onDevice(gpu report.GPU) *Footprint {
	bytes := map[string]float64{}
	for _, part := range gpu.Ledger {
		bytes[part.Name] = float64(part.Bytes)
	}
	tensors := bytes[report.LiveTensors]
	if tensors <= 0 {
		return nil
	}
	f := &Footprint{Peak: tensors, Slack: max(bytes[report.TorchSlack]/tensors, slackShare), Grows: gpu.BytesPerSecond > 0}
	if f.Overhead = bytes[report.ContextPart] + bytes[report.UnsplitPart]; f.Overhead == 0 {
		f.Overhead = cuda.EagerContext // the driver did not say
	}
	if gpu.Peak != nil && !gpu.IsAtFailure {
		f.addTensors(gpu.Peak.Parts)
	}
	return f
}

// addTensors counts no gradients as fixed, since at a larger batch the peak may come while there are more of them.
func (f *Footprint) addTensors(parts []report.Part) {
	var activations float64
	for _, part := range parts {
		switch part.Name {
		case libraries.Parameters.String(), libraries.OptimizerState.String():
			f.Fixed += float64(part.Bytes)
		case libraries.Activations.String():
			activations = float64(part.Bytes)
		}
	}
	f.Fixed = min(f.Fixed, f.Peak)
	f.IsOfBatch = activations >= (f.Peak-f.Fixed)/2
}

// onHost is by real use. addHost converts it to how the limit counts.
func (o *observer) onHost() Footprint {
	f := Footprint{Peak: float64(o.report.PeakBytes), Fixed: o.Sum(o.Select(ledger.Imported, ledger.Libraries))[o.Peak.At]}
	f.addTensors(o.report.Peak.Parts)
	f.Slack, f.Grows = Margin, o.report.Host.BytesPerSecond > 0
	f.IsOfBatch = f.IsOfBatch || len(o.report.Peak.Parts) == 0
	return f
}

// fit draws a line through the two largest batches if both peaks are the batch's. Otherwise it charges all that is not
// known to be fixed to the largest batch, which can only overstate a larger one.
func fit(name string, points []batchPoint, capacity float64) BatchLimit {
	slices.SortStableFunc(points, func(a, b batchPoint) int { return cmp.Or(cmp.Compare(b.batch, a.batch), cmp.Compare(b.Peak, a.Peak)) })
	top := points[0]
	perItem, isMeasured := (top.Peak-top.Fixed)/top.batch, false
	if at := slices.IndexFunc(points, func(p batchPoint) bool { return p.batch < top.batch }); at >= 0 && top.IsOfBatch && points[at].IsOfBatch {
		if slope := (top.Peak - points[at].Peak) / (top.batch - points[at].batch); slope > 0 {
			perItem, isMeasured = slope, true
		}
	}
	perItem = max(perItem, 1)
	room := (capacity - top.Overhead) / (1 + top.Slack)
	largest := top.batch + (room-top.Peak)/perItem
	// The bound from one run overstates what a smaller batch saves, so below it only half of that is believed.
	if largest < top.batch && !isMeasured {
		largest = top.batch + 2*(room-top.Peak)/perItem
	}
	return BatchLimit{
		name, whole(capacity), whole(max(top.Peak-perItem*top.batch, 0)), whole(perItem), int(min(max(largest, 0), math.MaxInt32)), isMeasured,
		slices.ContainsFunc(points, func(p batchPoint) bool { return p.Grows }),
		slices.ContainsFunc(points, func(p batchPoint) bool { return p.batch < top.batch && p.Peak > top.Peak*(1+Margin) }),
	}
}

// AddBatch finds the largest batch. Each run must have its Batch.
func (a *Answer) AddBatch(runs []Run, question Question) error {
	finished := slices.DeleteFunc(slices.Clone(runs), func(run Run) bool { return run.IsBroken })
	if len(finished) == 0 {
		return fmt.Errorf("%s %s, so its peak is not what the job needs; record a run with a batch that fits", runs[0].Name, runs[0].Unfinished)
	}
	for _, gpu := range finished[0].GPUs {
		a.addDevice(gpu, runs, question.GPUBytes)
	}
	if len(a.BatchLimits) == 0 && question.GPUBytes > 0 {
		return errors.New("--gpu-memory needs a run in which torch used a GPU")
	}
	// From one run of a job on a GPU, far too much of the host's memory would be taken for the batch's.
	if a.LimitBytes != nil && (len(a.BatchLimits) == 0 || len(finished) > 1 || question.LimitBytes > 0) {
		a.addHost(runs)
	}
	if len(a.BatchLimits) == 0 {
		return errors.New("there is nothing to fit a batch into: torch used no GPU, and the job had no limit; give --limit")
	}
	if slices.ContainsFunc(a.BatchLimits, func(l BatchLimit) bool { return l.isInverted }) {
		return errors.New("the run with the larger batch took less memory; give --batch in the order of the recordings, which must differ in nothing else")
	}
	a.LargestBatch = new(slices.MinFunc(a.BatchLimits, func(x, y BatchLimit) int { return x.LargestBatch - y.LargestBatch }).LargestBatch)
	a.NotSeen = append(a.NotSeen, "inputs that are longer than any recorded, which need a smaller batch")
	return nil
}

func (a *Answer) addDevice(device GPU, runs []Run, otherBytes int64) {
	capacity, name := cmp.Or(otherBytes, *cmp.Or(device.TotalBytes, new(int64))), device.Name
	if otherBytes > 0 {
		name = "a GPU in place of " + name
	}
	var points []batchPoint
	proven, refused := 0, math.MaxInt
	for _, run := range runs {
		at := slices.IndexFunc(run.GPUs, func(gpu GPU) bool { return gpu.Name == device.Name || len(run.GPUs) == 1 })
		if at < 0 {
			continue
		}
		switch gpu := run.GPUs[at]; {
		case gpu.RanOut && gpu.TotalBytes != nil && *gpu.TotalBytes-gpu.OthersBytes >= capacity:
			refused = min(refused, run.Batch)
		case !run.IsBroken && gpu.Footprint != nil:
			point := batchPoint{*gpu.Footprint, float64(run.Batch)}
			if otherBytes == 0 {
				point.Overhead += float64(gpu.OthersBytes)
			}
			if points = append(points, point); gpu.TotalBytes != nil && *gpu.TotalBytes <= capacity {
				proven = max(proven, run.Batch)
			}
		}
	}
	if len(points) > 0 && capacity > 0 {
		found := a.fit(name, points, float64(capacity))
		found.LargestBatch = min(max(found.LargestBatch, proven), refused-1)
		a.BatchLimits = append(a.BatchLimits, found)
	}
}

func (a *Answer) addHost(runs []Run) {
	var points []batchPoint
	refused := math.MaxInt
	for _, run := range runs {
		if run.FatalLimit != nil && run.FatalLimit.Bytes >= *a.LimitBytes {
			refused = min(refused, run.Batch)
		} else if !run.IsBroken {
			point, demand := batchPoint{run.OnHost, float64(run.Batch)}, run.Demands[counting[a.Enforcer]]
			point.Peak = max(demand.Busy, demand.Idle)
			if counting[a.Enforcer] != limit.PSS && counting[a.Enforcer] != limit.SummedRSS {
				point.Fixed -= run.Code
			}
			point.Fixed = min(max(point.Fixed, 0), point.Peak)
			points = append(points, point)
		}
	}
	found := a.fit("the host's limit", points, float64(*a.LimitBytes))
	found.LargestBatch = min(found.LargestBatch, refused-1)
	a.BatchLimits = append(a.BatchLimits, found)
}

func (a *Answer) fit(name string, points []batchPoint, capacity float64) BatchLimit {
	found := fit(name, points, capacity)
	if found.Grows {
		a.NotSeen = append(a.NotSeen, fmt.Sprintf("a longer run, in which the growth would fill the %s of %s at any batch", units.Bytes(whole(capacity)), name))
	}
	return found
}
