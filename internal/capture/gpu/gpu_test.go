package gpu

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"whymem/internal/capture/proctree"
	"whymem/internal/record"
	"whymem/internal/sys/clock"
	"whymem/internal/sys/nvml"
	"whymem/internal/sys/procfs"
)

// gpuRig feeds readings of two GPUs to a tracker whose job is one process, which /proc does not have.
type gpuRig struct {
	*Tracker
	t   *testing.T
	job *proctree.Process
	out bytes.Buffer
}

const gpuJobPID = 4_900_000

func newGPURig(t *testing.T) *gpuRig {
	r := &gpuRig{t: t}
	tree := proctree.New(procfs.New("/proc"), time.Now())
	t.Cleanup(tree.Proc.Close)
	tree.OnEnd = func(*proctree.Process, bool) {}
	r.Tracker = &Tracker{Tree: tree, Out: record.NewWriter(&r.out), WriteProcess: func(p *proctree.Process) {
		r.Out.Add(record.Line{Process: &p.Process})
	}}
	r.Out.Add(record.Line{Header: &record.Header{Format: record.Format}})
	r.job = tree.Add(tree.Proc.Process(gpuJobPID), procfs.Stat{}, nil)
	return r
}

// feed gives the first GPU these processes.
func (r *gpuRig) feed(at float64, processes ...nvml.Process) {
	r.Tree.Now = at
	r.TakeUpdate(nvml.Update{Reading: nvml.Reading{At: r.Tree.Started.Add(clock.Seconds(at)), Version: "570.1", Devices: []nvml.Device{
		{Info: nvml.Info{UUID: "GPU-a", Instance: record.Unknown}, Processes: processes},
		{Info: nvml.Info{UUID: "GPU-b", Index: 1, Instance: record.Unknown}},
	}}})
}

func (r *gpuRig) recorded() record.GPU {
	r.writeSample()
	_ = r.Out.Flush() // a buffer cannot fail
	recording, err := record.Read(&r.out)
	if err != nil {
		r.t.Fatal(err)
	}
	return recording.GPU
}

func TestAWeekOfGPUReadingsStaysSmallAndKeepsWhatMatters(t *testing.T) {
	const week, visit, peak, work = 7 * 24 * 3600, 400_000, 500_000, 550_010
	r := newGPURig(t)
	for at := 0; at < week; at += 10 {
		processes := []nvml.Process{{PID: gpuJobPID, Bytes: 1000 - int64(at%70), Busy: new(at == work)}}
		switch at {
		case visit:
			processes = append(processes, nvml.Process{PID: gpuJobPID + 1, Bytes: 1})
		case peak:
			processes[0].Bytes = 1100
		}
		r.feed(float64(at), processes...)
	}
	samples := r.recorded().Samples
	if len(samples) > 3000 {
		t.Errorf("%d samples were written", len(samples))
	}
	for what, shows := range map[string]func([]record.GPUProcessUsage) bool{
		"visitor": func(owners []record.GPUProcessUsage) bool { return len(owners) == 2 },
		"peak":    func(owners []record.GPUProcessUsage) bool { return owners[0].Bytes == 1100 },
		"work":    func(owners []record.GPUProcessUsage) bool { return *owners[0].Busy },
	} {
		if !slices.ContainsFunc(samples, func(s record.GPUSample) bool { return shows(s.Devices[0].Processes) }) {
			t.Errorf("the %s was dropped", what)
		}
	}
}

func TestAContextIsTheJobsThoughItsProcessHasEndedSince(t *testing.T) {
	r := newGPURig(t)
	r.feed(1)
	r.Tree.Update()
	r.feed(2, nvml.Process{PID: gpuJobPID, Bytes: 1})
	gpu := r.recorded()
	if got := gpu.Samples[1].Devices[0].Processes[0]; got.Process != r.job.ID || len(gpu.Numberings) != 1 {
		t.Errorf("got %+v, numbered %v", got, gpu.Numberings)
	}
}

func TestNumberingFromInsideWinsEvenBeforeTheDriverAnswers(t *testing.T) {
	r := newGPURig(t)
	r.renumber(r.job, new("1,0"), nil)
	r.feed(1)
	if got := r.recorded().Numberings[r.job.ID]; !slices.Equal(got.Devices, []int{2, 1}) || got.IsGuess {
		t.Errorf("got %+v, want devices 2 and 1", got)
	}
}
