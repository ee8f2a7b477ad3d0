package diagnose

import (
	"regexp"
	"slices"
	"strings"

	"whymem/internal/analysis/ledger"
	"whymem/internal/record"
)

// A cudaCall is a way of making a context by accident.
type cudaCall struct {
	// frame matches a library's "file:function", and source a line that makes the call itself.
	frame, source *regexp.Regexp
	// isIdle is set if the call is never a sign that the process means to work on the device.
	isIdle bool
	advice string
}

const probes = `(set_device|is_available|is_bf16_supported|mem_get_info|synchronize|current_device|current_stream)`

var (
	loadCall = &cudaCall{
		frame: regexp.MustCompile(`^torch/(jit/_)?serialization\.py:`), source: regexp.MustCompile(`\btorch\.(jit\.)?load\(`),
		advice: `give torch.load map_location="cpu", or this process's device: it restores tensors to where they were saved`,
	}
	barrierCall = &cudaCall{
		frame: regexp.MustCompile(`^torch/distributed/.*:\w*barrier$`), source: regexp.MustCompile(`\bbarrier\(`), isIdle: true,
		advice: "call torch.cuda.set_device(local_rank) before the first barrier, or give init_process_group a device_id",
	}
	otherCall = &cudaCall{advice: "call torch.cuda.set_device (or cudaSetDevice) before any other CUDA call, in each process and thread"}

	cudaCalls = []*cudaCall{
		loadCall, barrierCall,
		{
			frame: regexp.MustCompile(`^torch/.*:empty_cache$`), source: regexp.MustCompile(`(\b|_)empty_?[cC]ache\(`), isIdle: true,
			advice: "call torch.cuda.set_device(device) before empty_cache(), or call that under `with torch.cuda.device(device)`",
		},
		{
			frame: regexp.MustCompile(`^torch/.*:_?pin_memory`), source: regexp.MustCompile(`\bpin_memory(\(|\s*=\s*True)`), isIdle: true,
			advice: "call torch.cuda.set_device(device) in the thread that pins memory, before it does: each thread starts on cuda:0",
		},
		{
			frame: regexp.MustCompile(`^torch/cuda/.*:` + probes + `$`), source: regexp.MustCompile(`\bcuda\.` + probes + `\(`),
			advice: "select only this process's own GPU, before any query: to select a GPU, or to ask it something, can make a context",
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

// callIn finds which call a stack made. One into native code has no frame, and shows only in the innermost line.
func (a *analysis) callIn(id record.StackID) *cudaCall {
	stack := slices.DeleteFunc(a.Frames.Stack(id), func(frame record.Frame) bool { return !frame.IsPython() })
	var line string
	if len(stack) > 0 {
		line = stack[len(stack)-1].Source
	}
	for _, call := range cudaCalls {
		hasFrame := slices.ContainsFunc(stack, func(frame record.Frame) bool { return call.frame.MatchString(frameName(frame)) })
		if hasFrame || call.source.MatchString(line) && (!call.isIdle || !placesTensors.MatchString(line)) {
			return call
		}
	}
	return otherCall
}

// callerOfTorch returns the library's frame that called torch on the way from a site, or nil. That is the line to
// change, where torch's own only does as it is told.
func (a *analysis) callerOfTorch(id record.StackID, site ledger.Place) *ledger.Place {
	for _, frame := range slices.Backward(a.Frames.Stack(id)) {
		if frame.IsUser() || ledger.PlaceOf(frame) == site {
			break
		}
		if _, module, installed := frame.Installed(); installed && !strings.HasPrefix(module, "torch/") {
			return new(ledger.PlaceOf(frame))
		}
	}
	return nil
}

func (a *analysis) placesTensorsIn(id record.StackID) bool {
	return a.callIn(id) == otherCall && (a.loadsModelIn(id) || placesTensors.MatchString(a.Frames[id].Source))
}

func (a *analysis) loadsModelIn(id record.StackID) bool {
	return slices.ContainsFunc(a.Frames.Stack(id), func(frame record.Frame) bool { return loadsModel.MatchString(frameName(frame)) })
}
