package libraries

import (
	"regexp"
	"slices"
	"strings"

	"whymem/internal/record"
)

// Call is a way of making a context by accident.
type Call struct {
	// frame matches a library's "file:function", and source a line that makes the call itself.
	frame, source *regexp.Regexp
	// IsIdle is set if the call is never a sign that the process means to work on the device.
	IsIdle bool
	Advice string
}

const probes = `(set_device|is_available|is_bf16_supported|mem_get_info|synchronize|current_device|current_stream)`

// The calls that rules tell apart. OtherCall stands for any that is not known.
var (
	LoadCall = &Call{
		frame: regexp.MustCompile(`^torch/(jit/_)?serialization\.py:`), source: regexp.MustCompile(`\btorch\.(jit\.)?load\(`),
		Advice: `give torch.load map_location="cpu", or this process's device: it restores tensors to where they were saved`,
	}
	BarrierCall = &Call{
		frame: regexp.MustCompile(`^torch/distributed/.*:\w*barrier$`), source: regexp.MustCompile(`\bbarrier\(`), IsIdle: true,
		Advice: "call torch.cuda.set_device(local_rank) before the first barrier, or give init_process_group a device_id",
	}
	OtherCall = &Call{Advice: "call torch.cuda.set_device (or cudaSetDevice) before any other CUDA call, in each process and thread"}

	cudaCalls = []*Call{
		LoadCall, BarrierCall,
		{
			frame: regexp.MustCompile(`^torch/.*:empty_cache$`), source: regexp.MustCompile(`(\b|_)empty_?[cC]ache\(`), IsIdle: true,
			Advice: "call torch.cuda.set_device(device) before empty_cache(), or call that under `with torch.cuda.device(device)`",
		},
		{
			frame: regexp.MustCompile(`^torch/.*:_?pin_memory`), source: regexp.MustCompile(`\bpin_memory(\(|\s*=\s*True)`), IsIdle: true,
			Advice: "call torch.cuda.set_device(device) in the thread that pins memory, before it does: each thread starts on cuda:0",
		},
		{
			frame: regexp.MustCompile(`^torch/cuda/.*:` + probes + `$`), source: regexp.MustCompile(`\bcuda\.` + probes + `\(`),
			Advice: "select only this process's own GPU, before any query: to select a GPU, or to ask it something, can make a context",
		},
	}

	// placesTensors matches a line that puts data on a device on purpose, and loadsModel the frames that load one.
	placesTensors = regexp.MustCompile(`\.(to|cuda)\(|\bdevice\s*=`)
	loadsModel    = regexp.MustCompile(`^torch/(nn/modules/module\.py:(_apply|load_state_dict)$|serialization\.py:)|:from_pretrained$`)
)

func frameName(frame record.Frame) string {
	name := frame.Module()
	if at := strings.LastIndex(frame.File, "/torch/"); name == "" && at >= 0 {
		name = frame.File[at+1:] // a build in its source tree
	}
	return name + ":" + frame.Function[strings.LastIndex(frame.Function, ".")+1:]
}

// CallIn finds which call a stack made. One into native code has no frame, and shows only in the innermost line.
func CallIn(stack []record.Frame) *Call {
	stack = slices.DeleteFunc(slices.Clone(stack), func(frame record.Frame) bool { return !frame.IsPython() })
	var line string
	if len(stack) > 0 {
		line = stack[len(stack)-1].Source
	}
	for _, call := range cudaCalls {
		hasFrame := slices.ContainsFunc(stack, func(frame record.Frame) bool { return call.frame.MatchString(frameName(frame)) })
		if hasFrame || call.source.MatchString(line) && (!call.IsIdle || !placesTensors.MatchString(line)) {
			return call
		}
	}
	return OtherCall
}

// LoadsModel reports whether a stack is loading a model.
func LoadsModel(stack []record.Frame) bool {
	return slices.ContainsFunc(stack, func(frame record.Frame) bool { return loadsModel.MatchString(frameName(frame)) })
}

// PlacesTensors reports whether a stack puts data on a device on purpose.
func PlacesTensors(stack []record.Frame) bool {
	return CallIn(stack) == OtherCall && (LoadsModel(stack) || len(stack) > 0 && placesTensors.MatchString(stack[len(stack)-1].Source))
}

// CallsForOthers is true of an installed module that only makes the CUDA calls that it is told to.
func CallsForOthers(module string) bool { return strings.HasPrefix(module, "torch/") }
