package rules_test

import (
	"math"
	"strings"

	"whymem/internal/analysis/diagnose"
	"whymem/internal/analysis/report"
	"whymem/internal/record"
	"whymem/internal/record/recordtest"
	"whymem/internal/units"
	"whymem/internal/view/wording"
)

const (
	deviceMiB = 16384
	unknown   = record.Unknown
	absent    = -2
)

type curve = recordtest.Curve

var job, endedWith, container = recordtest.OneLine, recordtest.Ended, recordtest.Container

// worded is the report as users get it.
func worded(recording *record.Recording) *report.Report {
	return wording.Complete(diagnose.Diagnose(recording, diagnose.Liveness{}))
}

var level, ramp = recordtest.Level, recordtest.Ramp

// user is a process on a device. Sizes are MiB.
type user struct {
	process, gpu int
	// driver is its size by NVML: unknown, or absent before it has a context. Without it, it is reserved and a context.
	driver curve
	busy   *bool
	// With allocated, torch is read too. reserved defaults to the peak so far, and requests to a steady stream.
	allocated, reserved, requests, refusals curve
	pinned                                  float64
	// creation is the stack that made the context.
	creation []string
}

// node describes a job on a machine with four GPUs.
type node struct {
	seconds     float64
	users       []user
	others      map[int][]record.GPUProcessUsage // by GPU
	visible     map[int][]int                    // by process: the GPUs that it calls cuda:0, cuda:1...
	isGuess     bool
	environment map[string]string
	torch       string
	libraries   []string
	// failure is the message of an error in process 1, raised at failureStack.
	failure      string
	failureStack []string
	exitCode     int
	change       func(*record.Recording)
}

// stackOf adds frames written as "file function source", outermost first. A file that is not train.py is installed.
func stackOf(r *record.Recording, frames ...string) (id record.StackID) {
	for _, text := range frames {
		words := append(strings.SplitN(text, " ", 3), "")
		frame := record.Frame{ID: record.StackID(len(r.Frames) + 1), Parent: id, File: "/src/train.py", Line: 12, Function: words[1], Source: words[2]}
		if words[0] != "train.py" {
			frame.File = "/env/lib/python3.12/site-packages/" + words[0]
		}
		r.Frames[frame.ID], id = frame, frame.ID
	}
	return id
}

func mib(value float64) int64 {
	if value == unknown {
		return unknown
	}
	return int64(value * units.MiB)
}

func from(start float64, c curve) curve {
	return func(time float64) float64 {
		if time < start {
			return absent
		}
		return c(time)
	}
}

// steps is a training loop, caught at a different point of its step in each reading.
func steps(floor curve, height float64) curve {
	return func(time float64) float64 { return floor(time) + height*max(math.Sin(time*time*37+time*91), 0) }
}

func (n node) record() *record.Recording {
	if n.seconds == 0 {
		n.seconds = 30
	}
	r := job(n.seconds, level(500))
	r.Header.Environment, r.Files = n.environment, map[int]record.File{}
	if n.torch != "" {
		r.Packages["torch"] = n.torch
	}
	for i, path := range n.libraries {
		r.Files[i+1] = record.File{ID: i + 1, Kind: record.LibraryFile, Path: path, Pattern: path}
	}
	add := func(line record.GPULine) { r.Add(record.Line{GPU: &line}) }
	for gpu := range 4 {
		add(record.GPULine{Device: &record.Device{ID: gpu + 1, Index: gpu, Instance: unknown, Total: mib(deviceMiB)}})
	}
	ordinals := map[[2]int]int{}
	for _, u := range append([]user{{process: 1}}, n.users...) {
		process := r.Processes[1]
		process.ID, process.PID = u.process, 99+u.process
		r.Processes[u.process] = process
		visible, numbering := n.visible[u.process], record.Numbering{Process: u.process, IsGuess: n.isGuess}
		if visible == nil {
			visible = []int{0, 1, 2, 3}
		}
		for ordinal, gpu := range visible {
			numbering.Devices, ordinals[[2]int{u.process, gpu}] = append(numbering.Devices, gpu+1), ordinal
		}
		add(record.GPULine{Numbering: &numbering})
		if u.creation != nil {
			ordinal, stack := ordinals[[2]int{u.process, u.gpu}], stackOf(r, u.creation...)
			add(record.GPULine{Context: &record.Context{Time: n.seconds / 2, Process: u.process, Ordinal: ordinal, Stack: stack}})
		}
	}
	peaks := make([]float64, len(n.users))
	for _, host := range r.Samples {
		sample, inside := record.GPUSample{Time: host.Time}, map[int]*record.TorchSample{}
		for gpu := range 4 {
			sample.Devices = append(sample.Devices, record.DeviceUsage{ID: gpu + 1, Processes: append([]record.GPUProcessUsage{}, n.others[gpu]...)})
		}
		for i, u := range n.users {
			size := 0.0
			if u.allocated != nil && u.allocated(host.Time) != absent {
				usage := u.torchAt(host.Time, &peaks[i])
				if usage.Ordinal = ordinals[[2]int{u.process, u.gpu}]; inside[u.process] == nil {
					inside[u.process] = &record.TorchSample{Time: host.Time - 0.03, Process: u.process, Pinned: mib(u.pinned)}
				}
				inside[u.process].Devices, size = append(inside[u.process].Devices, usage), 300+float64(usage.Reserved)/units.MiB
			}
			if u.driver != nil {
				size = u.driver(host.Time)
			}
			if size != absent && size != 0 {
				sample.Devices[u.gpu].Processes = append(sample.Devices[u.gpu].Processes, record.GPUProcessUsage{Process: u.process, Bytes: mib(size), Busy: u.busy})
			}
		}
		for i, usage := range sample.Devices {
			for _, tenant := range usage.Processes {
				sample.Devices[i].Used += max(tenant.Bytes, 0)
			}
		}
		for _, torch := range inside {
			add(record.GPULine{Torch: torch})
		}
		add(record.GPULine{Sample: &sample})
	}
	if n.failure != "" {
		add(record.GPULine{Failure: &record.GPUFailure{Time: r.Duration() + 0.01, Process: 1, Message: n.failure, Stack: stackOf(r, n.failureStack...)}})
		n.exitCode = 1
	}
	if endedWith(r, n.exitCode, 0, 0); n.change != nil {
		n.change(r)
	}
	return r
}

func (u user) torchAt(time float64, peak *float64) record.TorchUsage {
	allocated := u.allocated(time)
	*peak = max(*peak, allocated)
	usage := record.TorchUsage{Allocated: mib(allocated), Reserved: mib(*peak), PeakAllocated: mib(*peak)}
	if u.reserved != nil {
		usage.Reserved = mib(u.reserved(time))
	}
	if u.requests != nil {
		usage.Allocations = int64(u.requests(time))
	} else if *peak > 0 {
		usage.Allocations = int64(1000 * time)
	}
	if u.refusals != nil {
		usage.Failures = int64(u.refusals(time))
	}
	return usage
}
