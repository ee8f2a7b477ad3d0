package heap

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"whymem/internal/capture/probeipc"
	"whymem/internal/record"
)

// A peak's line is renewed only after the run has grown by this share, so that a week of new peaks is a hundred lines.
const peakRenewal = 0.125

// liveTensor is a sampled tensor on a GPU, with the time at which it was first read.
type liveTensor struct {
	serial  uint32
	stack   record.StackID
	ordinal int
	bytes   int64
	since   float64
}

// devices is what the probe has seen of one process's tensors on GPUs.
type devices struct {
	changes uint64
	// changed is set if the last reading found a tensor made or freed.
	changed bool
	live    []liveTensor // by slot; an unused one has no bytes
	// firstSeen is when each stack first had a tensor.
	firstSeen map[record.StackID]float64
	// peaks and written are by ordinal.
	peaks, written map[int]record.DevicePeak
	peakSerials    map[int]uint32
	writtenAt      float64
	variables      variablesPlan
	search         survivorSearch
}

// ReadTensors follows a process's tensors on GPUs, given its live bytes on all devices so far.
func (r *Reader) ReadTensors(p *Process, times, floor []float64) {
	d := &p.devices
	r.mirrorTensors(p)
	if r.Tree.Now-d.writtenAt >= peakRenewal*r.Tree.Now {
		r.writePeaks(p)
	}
	r.searchSurvivors(p, times, floor)
}

// FinishTensors writes the peaks of a process that has ended.
func (r *Reader) FinishTensors(p *Process) {
	r.mirrorTensors(p)
	r.writePeaks(p)
}

func (r *Reader) mirrorTensors(p *Process) {
	d, changes := &p.devices, p.Table.Header.TensorChanges
	if d.changed = d.changes != changes; !d.changed {
		return
	}
	if d.firstSeen == nil {
		d.firstSeen, d.peakSerials = map[record.StackID]float64{}, map[int]uint32{}
		d.peaks, d.written = map[int]record.DevicePeak{}, map[int]record.DevicePeak{}
	}
	var peaks []probeipc.GPUPeak
	r.tensors, peaks = p.Table.Tensors(r.tensors)
	d.live = append(d.live, make([]liveTensor, max(len(r.tensors)-len(d.live), 0))...)
	for i, tensor := range r.tensors {
		if tensor.Weight > largestBlock || tensor.Size > largestBlock {
			r.tensors[i].State = 0
		}
		if r.tensors[i].State&probeipc.Live == 0 {
			d.live[i] = liveTensor{}
		} else if d.live[i].serial != tensor.Serial {
			stack := p.Stack(tensor.Stack)
			d.live[i] = liveTensor{tensor.Serial, stack, int(tensor.Ordinal), int64(tensor.Weight), r.Tree.Now}
			d.firstSeen[stack] = cmp.Or(d.firstSeen[stack], r.Tree.Now)
		}
	}
	for ordinal, peak := range peaks {
		d.changes = changes // without peaks, the next tick tries again
		if peak.Allocated > 0 || peak.Refused > 0 {
			r.notePeak(p, ordinal, peak)
		}
	}
}

// notePeak goes on after the peak itself, since it is how its tensors are freed that tells activations.
func (r *Reader) notePeak(p *Process, ordinal int, peak probeipc.GPUPeak) {
	d := &p.devices
	line := record.DevicePeak{
		Time: r.Tree.Now, Process: p.ID, Ordinal: ordinal, Allocated: peak.Allocated, Reserved: peak.Reserved, Refused: peak.Refused,
		Stack: p.Stack(peak.Stack),
	}
	if before := d.peaks[ordinal]; d.peakSerials[ordinal] == peak.Serial && before.Allocated == peak.Allocated && before.Refused == peak.Refused {
		line.Time = before.Time
	}
	members := slices.DeleteFunc(slices.Clone(r.tensors), func(t probeipc.Tensor) bool {
		return t.State == 0 || int(t.Ordinal) != ordinal || int32(peak.Serial-t.Serial) < 0 // serials wrap around
	})
	// torch's total is exact. What the samples miss of it is shared by how uncertain each is.
	variance := func(t probeipc.Tensor) float64 { return float64(t.Weight) * max(float64(t.Weight)-float64(t.Size), 0) }
	missing, variances := float64(peak.Allocated), 0.0
	for _, t := range members {
		missing, variances = missing-float64(t.Weight), variances+variance(t)
	}
	places := map[record.Tensors]int{}
	for _, t := range members {
		stack := p.Stack(t.Stack)
		key := record.Tensors{
			Stack: stack, Since: d.firstSeen[stack],
			IsMadeInBackward: t.State&probeipc.MadeInBackward != 0, IsFreedInBackward: t.State&probeipc.FreedInBackward != 0,
		}
		if _, found := places[key]; !found {
			places[key], line.Tensors = len(line.Tensors), append(line.Tensors, key)
		}
		line.Tensors[places[key]].Bytes += int64(max(float64(t.Weight)+missing*variance(t)/max(variances, 1), 0))
	}
	d.peaks[ordinal], d.peakSerials[ordinal] = line, peak.Serial
}

func (r *Reader) writePeaks(p *Process) {
	d := &p.devices
	for _, ordinal := range slices.Sorted(maps.Keys(d.peaks)) {
		peak := d.peaks[ordinal]
		if before := d.written[ordinal]; before.Time == peak.Time && slices.Equal(before.Tensors, peak.Tensors) {
			continue
		}
		r.Stacks.Write(peak.Stack)
		for _, tensors := range peak.Tensors {
			r.Stacks.Write(tensors.Stack)
		}
		d.written[ordinal], d.writtenAt = peak, r.Tree.Now
		r.Out.Add(record.Line{GPU: &record.GPULine{Peak: &peak}})
	}
}

// lasting is the tensors that have outlived a tick, by stack.
func (d *devices) lasting(now float64) (whole int64, byStack map[record.StackID]int64) {
	byStack = map[record.StackID]int64{}
	for _, tensor := range d.live {
		if tensor.bytes > 0 && tensor.since < now {
			whole, byStack[tensor.stack] = whole+tensor.bytes, byStack[tensor.stack]+tensor.bytes
		}
	}
	return whole, byStack
}

// deviceSharesOf is sharesOf for tensors on GPUs.
func deviceSharesOf(p *Process, labels []probeipc.Label, variables int) []record.DeviceShare {
	bySerial := map[uint32]record.DeviceShare{}
	for _, label := range labels {
		if label.Bytes <= largestBlock && label.Variable <= uint64(variables) {
			share := record.Share{Stack: p.Stack(label.Stack), Bytes: int64(label.Bytes), Ways: append(bySerial[label.Serial].Ways, wayOf(label))}
			bySerial[label.Serial] = record.DeviceShare{Share: share, Ordinal: int(label.Device) - 1}
		}
	}
	shares := map[string]record.DeviceShare{}
	for _, share := range bySerial {
		key := fmt.Sprint(share.Ordinal, share.Stack, share.Ways)
		share.Bytes += shares[key].Bytes
		shares[key] = share
	}
	largest := slices.SortedFunc(maps.Values(shares), func(a, b record.DeviceShare) int { return cmp.Compare(b.Bytes, a.Bytes) })
	return largest[:min(len(largest), maxShares)]
}
