package report

import (
	"time"

	"whymem/internal/analysis/ledger"
	"whymem/internal/record"
)

// Timeline is the run over time. Every view that plots draws from it, so that no two can disagree.
// Each series has one value for each of Times, in bytes unless it says otherwise. Views must not change it.
type Timeline struct {
	// PeakSample is the one that every view describes as the peak.
	PeakSample int
	// Growing is the memory that the forecast is of, or nil if that is all that the limit counts.
	Growing ledger.Series
	Files   []MappedFile

	Started time.Time
	// Whymem, Kernel and Driver are the versions of the recorder, Linux and NVIDIA's driver, where known.
	Whymem, Kernel, Driver string
	// Times are seconds since Started. Growth was judged from JudgedFrom to JudgedTo: after start-up, before teardown.
	Times                []float64
	JudgedFrom, JudgedTo float64
	// IsJudged is false of a run that was too short to judge its growth on the host.
	IsJudged bool
	// Layers has every kind of account, empty ones too, from the bottom of the stack up. They add up to Total.
	Layers []Layer
	// Phases has what each whymem.phase() allocated and is still held, the largest peak first.
	Phases []Layer
	// WithBursts is the most that the job held since the sample before. Its largest value is the report's PeakBytes.
	Total, WithBursts ledger.Series
	// SummedRSS counts shared pages once for each process, as top and Slurm's polling do.
	SummedRSS ledger.Series
	// Charged is the cgroup's charge, or nil without a cgroup limit. A sample at which it was not read has 0.
	Charged ledger.Series
	// AgainstLimit is the job's memory as the report's Limit counts it, or nil.
	AgainstLimit ledger.Series
	// Steps is the count of whymem.step() so far, or nil.
	Steps     ledger.Series
	Processes []Process
	// Actions are what --limit and --for did to the job.
	Actions []record.Action
	GPUs    []GPUTimeline
	// PeakSeconds is the time of AtPeak, and of the report's footprint.
	PeakSeconds float64

	// These are behind Growth and AtPeak, and may be nil.
	GrowthByStack, PeakByStack func() []Share
}

// Layer is the memory in one kind of account. Key never changes; Name is for people.
type Layer struct {
	Key, Name string
	Bytes     ledger.Series
}

// Process is one program run by one process; an exec begins another with the same PID.
type Process struct {
	PeakRSSBytes int64
	// ID is unique in the recording, as a PID is not. ParentID is 0 if the parent is not the job's.
	ID, PID, ParentID int
	Command           []string
	// Name is short: "python train.py". Target is the Python function that a worker runs, if known.
	Name, Target string
	// Origin is the line that started it, or zero.
	Origin ledger.Place
	// From and To are the times of its first and last samples.
	From, To float64
	// Own is the anonymous memory that it added to the job, from Times[First] on. The sizes are of Own.
	First                  int
	Own                    ledger.Series
	PeakBytes, GrowthBytes int64
}

// Timeline is built when it is first asked for. It is empty for a report that Diagnose did not make.
func (r *Report) Timeline() *Timeline {
	if r.BuildTimeline == nil {
		return &Timeline{}
	}
	return r.BuildTimeline()
}

// GPUTimeline is one of the report's GPUs over time. All of them have the same Times, which are not the host's.
type GPUTimeline struct {
	// Key is "gpu3" or "gpu3-mig1" by nvidia-smi's numbers, or else "cuda0". Name is as in the report, and
	// ShortName is "cuda:0".
	Key, Name, ShortName string
	// IsUnknown is set if nothing is known of what the job held, and IsPartial if Held lacks some of it.
	IsUnknown, IsPartial bool
	// TotalBytes is the device's size, or 0 if that is not known.
	TotalBytes int64
	Times      []float64
	// Layers add up to Held, which is what the job is known to have held.
	Layers []Layer
	Held   ledger.Series
	// Used is everyone's memory on the device, or record.Unknown.
	Used ledger.Series
}

// OnGPUs is what the job is known to have held on all devices together. It is empty if nothing is known.
func (t *Timeline) OnGPUs() (held ledger.Track) {
	for _, gpu := range t.GPUs {
		if gpu.IsUnknown {
			continue
		}
		if held.Times == nil {
			held = ledger.Track{Times: gpu.Times, Bytes: make(ledger.Series, len(gpu.Times))}
		}
		held.Bytes.Add(gpu.Held)
	}
	return held
}

// GPUReadings picks an index into the GPUs' Times for each sample of the host: the largest reading since the sample
// before, so that no peak is lost, or else the latest. Before the first it gives -1. The job must have a GPU.
func (t *Timeline) GPUReadings() []int {
	samples, readings, held := t.Times, t.GPUs[0].Times, t.OnGPUs().Bytes
	picked, next := make([]int, len(samples)), 0
	for at, time := range samples {
		picked[at] = next - 1
		for first := next; next < len(readings) && (readings[next] <= time || at == len(samples)-1); next++ {
			if next == first || held == nil || held[next] >= held[picked[at]] {
				picked[at] = next
			}
		}
	}
	return picked
}
