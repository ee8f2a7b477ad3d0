package libraries

import (
	"slices"
	"strings"

	"whymem/internal/record"
)

// Role is what a tensor is for. Memory that is held in several roles has the first.
type Role int

// The roles.
const (
	Parameters Role = iota
	OptimizerState
	Gradients
	Activations
	OtherTensors
)

func (r Role) String() string {
	return [...]string{"parameters", "optimizer state", "gradients", "activations", "other tensors"}[r]
}

// A tensor's own storage is this many structures away.
const storageHops = 3

// RoleOf goes by a path, and the native structures between its last object and the memory.
func RoleOf(path []record.Link, hops int) Role {
	isState := func(link record.Link) bool { return link.Edge == "state" && link.Type == "collections.defaultdict" }
	switch {
	case !endsInTensor(record.Held{}, path):
		return OtherTensors
	case hops >= graphHops:
		return Activations
	case hops > storageHops && path[len(path)-1].ShortType() == "Parameter":
		return Gradients
	case path[len(path)-1].ShortType() == "Parameter":
		return Parameters
	case slices.ContainsFunc(path, isState):
		return OptimizerState
	default:
		return OtherTensors
	}
}

// MakerOf is the role that a tensor most likely has, by the innermost part of torch in the stack that made it.
func MakerOf(stack []record.Frame) Role {
	for at, frame := range slices.Backward(stack) {
		switch name := frameName(frame); {
		case strings.HasPrefix(name, "torch/optim/"):
			return OptimizerState
		case strings.HasPrefix(name, "torch/nn/modules/module.py:_call_impl"):
			return Activations
		case LoadsModel(stack[at : at+1]), strings.HasPrefix(name, "torch/nn/modules/") && strings.HasSuffix(name, ":__init__"):
			return Parameters
		}
	}
	return OtherTensors
}

// CallOfModel cuts a stack at the user's outermost call of a torch module. A graph has tensors from every layer, and
// that is the line at which to let it go.
func CallOfModel(stack []record.Frame) (id record.StackID) {
	for at, frame := range stack {
		if at > 0 && stack[at-1].IsUser() && strings.HasPrefix(frameName(frame), "torch/nn/modules/module.py:") {
			break
		}
		id = frame.ID
	}
	return id
}

// Advice that pays only on a device.
const (
	SmallerParameters = "keep the model in bfloat16 or quantised, or shard it over more GPUs"
	FewerTensors      = "keep them on the host, and move to the GPU only what a step needs"
)

// AllocatesTensors is true of the native library, given by its path, that allocates torch's tensors on the host.
func AllocatesTensors(path string) bool { return strings.HasSuffix(path, "/libc10.so") }

// TensorAdvice is for each role, if it has much of the peak. Share is the part of it that following the advice saves.
var TensorAdvice = map[string]struct {
	Text  string
	Share float64
}{
	Activations.String():    {"halve the batch, and accumulate gradients over two steps; or use gradient checkpointing", 0.5},
	OptimizerState.String(): {"use an optimizer with less state, such as Adafactor, or train fewer parameters", 0.5},
}
