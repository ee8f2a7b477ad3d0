package diagnose

import (
	"cmp"
	"slices"

	"whymem/internal/analysis/cuda"
	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/peak"
	"whymem/internal/analysis/report"
)

// gpuTimes is when the devices were read: by the driver, and by torch where the driver was silent.
func (d *diagnosis) gpuTimes() (times []float64) {
	for _, sample := range d.GPU.Samples {
		times = append(times, sample.Time)
	}
	for _, sample := range d.GPU.Torch {
		if len(times) == 0 || sample.Time > times[len(times)-1] {
			times = append(times, sample.Time)
		}
	}
	return times
}

func (d *diagnosis) describeDevices() {
	r, times := d.report, d.gpuTimes()
	r.GPUs = []report.GPU{}
	all := make(ledger.Series, len(times))
	for _, gpu := range d.gpus.GPUs {
		if !d.gpus.IsUsed(gpu) {
			continue
		}
		held := ledger.Track{}
		for _, time := range times {
			held.Add(time, gpu.Held(time))
		}
		all.Add(held.Bytes)
		device := d.describeDevice(gpu, held)
		r.GPUs = append(r.GPUs, device)
		if device.PeakBytes != nil && len(gpu.Usages) > 0 {
			r.GPUGrowthBytes = cmp.Or(r.GPUGrowthBytes, new(int64))
			*r.GPUGrowthBytes += device.GrowthBytes
			r.GPUPeakBytes = new(int64(all.Peak()))
		}
	}
	slices.SortStableFunc(r.GPUs, func(a, b report.GPU) int { return report.LargerFirst(a.PeakBytes, b.PeakBytes) })
}

func (d *diagnosis) describeDevice(gpu *ledger.GPU, held ledger.Track) report.GPU {
	sums := d.Outcome().Devices[gpu]
	device := report.GPU{
		Name: gpu.Label(), Model: gpu.Name, UUID: gpu.UUID, Ordinals: report.OrEmpty(gpu.Ordinals), IsOrdinalGuess: gpu.IsGuess,
		Index: report.Known[int](gpu.Index), Instance: report.Known[int](gpu.Instance), TotalBytes: report.Known[int64](gpu.Total),
		GrowthBytes: int64(sums.Growth), RanOut: d.gpus.RanOutOn(gpu), SecondsLeft: d.secondsLeft(gpu),
		BytesPerSecond: sums.Rate, Processes: []report.GPUProcess{}, Totals: []report.Point{},
	}
	device.IsPartial = d.gpus.MayUse(gpu) && len(gpu.Usages) == 0 ||
		slices.ContainsFunc(gpu.Usages, func(t *ledger.GPUUsage) bool { return len(t.Driver.Times) == 0 })
	peak := held.Bytes.Peak()
	if peak > 0 || !device.IsPartial {
		device.PeakBytes = new(int64(peak))
		for i, time := range held.Times {
			device.Totals = withPoint(device.Totals, report.Point{Seconds: time, Bytes: int64(held.Bytes[i])}, d.Duration())
		}
	}
	switch {
	case device.RanOut:
		device.AtSeconds, device.IsFailureGuess = d.gpus.Failure.Time, d.gpus.Failure.IsGuess
	case peak > 0:
		device.AtSeconds = fullestTime(gpu, held)
	default:
		device.AtSeconds = peakTime(cuda.UnattributedOn(gpu))
	}
	reading := gpu.ReadingAt(device.AtSeconds)
	device.UsedBytes, device.Ledger, device.Others = report.Known[int64](reading.Used), ledgerOf(gpu, device.AtSeconds, device.RanOut), cuda.OthersIn(reading)
	for _, gpuUsage := range gpu.Usages {
		split := gpuUsage.AtFullest(device.AtSeconds, device.RanOut)
		if !gpuUsage.Exists(device.AtSeconds) || split.Total < 0 {
			split = gpuUsage.AtFullest(cmp.Or(peakTime(gpuUsage.Driver), peakTime(gpuUsage.Reserved)), false)
		}
		device.Processes = append(device.Processes, report.GPUProcess{
			PID: gpuUsage.Process.PID, Command: d.commandOf(gpuUsage), Ordinal: report.Known[int](gpuUsage.Ordinal),
			Bytes: report.Known[int64](split.Total), LiveBytes: report.Known[int64](split.Live), SlackBytes: report.Known[int64](split.Slack),
			ContextBytes: report.Known[int64](split.Context), IsStray: d.IsContextTaken(gpuUsage),
		})
	}
	slices.SortStableFunc(device.Processes, func(a, b report.GPUProcess) int { return report.LargerFirst(a.Bytes, b.Bytes) })
	d.describeDevicePeak(&device, gpu)
	return device
}

func (d *diagnosis) describeDevicePeak(device *report.GPU, gpu *ledger.GPU) {
	seen := slices.DeleteFunc(slices.Clone(gpu.Usages), func(t *ledger.GPUUsage) bool { return t.AtPeak == nil })
	if len(seen) == 0 {
		return
	}
	t := slices.MaxFunc(seen, func(a, b *ledger.GPUUsage) int {
		return cmp.Or(cmp.Compare(min(a.AtPeak.Refused, 1), min(b.AtPeak.Refused, 1)), cmp.Compare(a.AtPeak.Allocated, b.AtPeak.Allocated))
	})
	device.Peak, device.IsAtFailure = peak.OnDevice(d.Pass, t), t.AtPeak.Refused > 0
	split := t.AtFullest(device.AtSeconds, device.IsAtFailure)
	if !t.Exists(device.AtSeconds) || split.Live < 0 {
		split = t.AtFullest(t.To, device.IsAtFailure)
	}
	slack := max(int64(split.Live+split.Slack), t.AtPeak.Reserved) - t.AtPeak.Allocated
	device.Peak.Parts = append(device.Peak.Parts, report.Part{Name: report.SlackAtPeak, Bytes: max(slack, 0)})
	if split.Context >= 0 {
		device.Peak.Parts = append(device.Peak.Parts, report.Part{Name: report.ContextAtPeak, Bytes: int64(split.Context)})
	}
}

// peakTime is the time of the middle of a track's highest values, which is clear of start-up and teardown; or 0.
func peakTime(track ledger.Track) float64 {
	var times []float64
	peak := track.Bytes.Peak()
	for i, bytes := range track.Bytes {
		if bytes == peak {
			times = append(times, track.Times[i])
		}
	}
	if len(times) == 0 {
		return 0
	}
	return times[len(times)/2]
}

// fullestTime is when the job had the most live tensors at about its peak. The peak lasts beyond them, since torch
// keeps what is freed.
func fullestTime(gpu *ledger.GPU, held ledger.Track) float64 {
	const about = 0.95
	var live ledger.Track
	peak := held.Bytes.Peak()
	for i, time := range held.Times {
		var bytes float64
		for _, gpuUsage := range gpu.Usages {
			bytes += max(gpuUsage.AtFullest(time, false).Live, 0)
		}
		if held.Bytes[i] >= about*peak {
			live.Add(time, held.Bytes[i]+bytes)
		}
	}
	return peakTime(live)
}

func ledgerOf(gpu *ledger.GPU, time float64, hasRunOut bool) []report.Part {
	bytes := map[string]float64{}
	for _, gpuUsage := range gpu.Usages {
		switch split := gpuUsage.AtFullest(time, hasRunOut); {
		case !gpuUsage.Exists(time):
		case split.Live < 0:
			bytes[report.UnsplitPart] += max(split.Total, 0)
		default:
			bytes[report.LiveTensors] += split.Live
			bytes[report.TorchSlack] += split.Slack
			bytes[report.ContextPart] += max(split.Context, 0)
		}
	}
	parts := []report.Part{}
	for _, name := range ledger.Ranked(bytes) {
		parts = append(parts, report.Part{Name: name, Identity: name, Bytes: int64(bytes[name])})
	}
	return parts
}

func (d *diagnosis) commandOf(gpuUsage *ledger.GPUUsage) string {
	if member := d.Members[gpuUsage.Process.ID]; member != nil {
		return member.Group.Command
	}
	return "an unknown program"
}

// secondsLeft is when the growth that was found would fill a device, or nil.
func (d *diagnosis) secondsLeft(gpu *ledger.GPU) *float64 {
	rate := d.Outcome().Devices[gpu].Rate
	if rate <= 0 || d.gpus.RanOutOn(gpu) {
		return nil
	}
	var last, unneeded float64
	for _, gpuUsage := range gpu.Usages {
		last = max(last, peakTime(gpuUsage.Driver), peakTime(gpuUsage.Needed))
	}
	for _, gpuUsage := range gpu.Usages {
		// Tensors fill the cache that no step has needed before they take more of the device.
		if gpuUsage.Exists(last) && !d.IsCacheTaken(gpuUsage) {
			unneeded += max(gpuUsage.Reserved.At(last)-gpuUsage.Needed.At(last), 0)
		}
	}
	if free := gpu.Free(last); free >= 0 {
		return new(report.WholeSecondsLeft((free+unneeded)/rate, false))
	}
	return nil
}
