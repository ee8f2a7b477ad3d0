package ledger_test

import (
	"testing"

	"whymem/internal/analysis/ledger"
	"whymem/internal/record"
	rt "whymem/internal/record/recordtest"
	"whymem/internal/units"
)

// onGPU gives the first process a GPU of 1000 MiB, on which others hold 100. A size of 0 was not read.
func onGPU(process rt.Process, driver, allocated, reserved, pinned int64) *ledger.Ledger {
	r := rt.Job{Times: rt.Every(1, 1), Processes: []rt.Process{process}}.Record()
	r.Add(record.Line{GPU: &record.GPULine{Device: &record.Device{ID: 1, Total: 1000 * units.MiB}}})
	tenants := []record.GPUProcessUsage{{Process: 1, Bytes: driver * units.MiB}, {PID: 7, Bytes: 100 * units.MiB}}
	r.GPU.Samples = []record.GPUSample{{Time: 1, Devices: []record.DeviceUsage{{ID: 1, Used: (driver + 100) * units.MiB, Processes: tenants}}}}
	if reserved > 0 {
		usage := record.TorchUsage{Allocated: allocated * units.MiB, Reserved: reserved * units.MiB}
		r.GPU.Torch = []record.TorchSample{{Time: 1, Process: 1, Devices: []record.TorchUsage{usage}, Pinned: pinned * units.MiB}}
	}
	return ledger.Build(r)
}

func TestDeviceMemoryIsSplit(t *testing.T) {
	const unknown, mib = record.Unknown, units.MiB
	for name, c := range map[string]struct {
		driver, allocated, reserved int64
		want                        ledger.Split
	}{
		"both sources":                 {800, 300, 500, ledger.Split{Total: 800 * mib, Live: 300 * mib, Slack: 200 * mib, Context: 300 * mib}},
		"torch is ahead of the driver": {400, 300, 500, ledger.Split{Total: 500 * mib, Live: 300 * mib, Slack: 200 * mib}},
		"tensors ahead of the reserve": {800, 600, 500, ledger.Split{Total: 800 * mib, Live: 600 * mib, Context: 200 * mib}},
		"torch alone":                  {0, 300, 500, ledger.Split{Total: 500 * mib, Live: 300 * mib, Slack: 200 * mib, Context: unknown}},
		"the driver alone":             {800, 0, 0, ledger.Split{Total: 800 * mib, Live: unknown, Slack: unknown, Context: unknown}},
		"neither":                      {0, 0, 0, ledger.Split{Total: unknown, Live: unknown, Slack: unknown, Context: unknown}},
	} {
		l := onGPU(rt.Process{Slack: level(10)}, c.driver, c.allocated, c.reserved, 0)
		gpu := l.GPUs[0]
		if got := gpu.Usages[0].At(1); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
		if gpu.Held(0) != 0 || gpu.Held(1) != max(c.want.Total, 0) || inMiB(gpu.Free(1)) != float64(900-c.driver) {
			t.Errorf("%s: held %v and then %v, with %v free", name, gpu.Held(0), gpu.Held(1), gpu.Free(1))
		}
		checkSeries(t, name+": the host's total", l.Total, 10, 10)
	}
}

func TestTorchsGrowthBetweenReadingsIsNotOutsideIt(t *testing.T) {
	const mib = units.MiB
	usage := ledger.GPUUsage{
		Reserved: ledger.Track{Times: []float64{1, 3, 5}, Bytes: ledger.Series{100 * mib, 500 * mib, 500 * mib}},
		Driver:   ledger.Track{Times: []float64{0, 2, 4, 6}, Bytes: ledger.Series{300 * mib, 800 * mib, 850 * mib, 900 * mib}},
	}
	checkSeries(t, "the memory outside torch", usage.Outside().Bytes, 300, 350)
}

func TestPinnedMemoryIsPartOfTheSharedMemory(t *testing.T) {
	for counted, want := range map[int64]float64{30: 30, 80: 50} {
		checkSeries(t, "pinned", onGPU(rt.Process{Shmem: level(50)}, 800, 300, 500, counted).Pinned, 0, want)
	}
}
