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

func isOptimizerState(link record.Link) bool {
	return link.Edge == "state" && link.Type == "collections.defaultdict"
}

// IsBeyondOptimizerState is true of a way that only a stale pointer makes: that state has no gradient and no graph.
func IsBeyondOptimizerState(path []record.Link, hops int) bool {
	return hops > storageHops && RoleOf(path, storageHops) == OptimizerState
}

// RoleOf goes by a path, and the native structures between its last object and the memory.
func RoleOf(path []record.Link, hops int) Role {
	switch {
	case !endsInTensor(record.Held{}, path):
		return OtherTensors
	case hops >= graphHops:
		return Activations
	case hops > storageHops && path[len(path)-1].ShortType() == "Parameter":
		return Gradients
	case path[len(path)-1].ShortType() == "Parameter":
		return Parameters
	case slices.ContainsFunc(path, isOptimizerState):
		return OptimizerState
	default:
		return OtherTensors
	}
}

// MakerOf is the role that a tensor most likely has, by the innermost part of torch in the stack that made it.
func MakerOf(stack []record.Frame) Role {
	for at, frame := range slices.Backward(stack) {
		switch name := frameName(frame); {
		case IsStepTemporary(stack[at : at+1]):
			return OtherTensors
		case strings.HasPrefix(name, "torch/optim/"):
			return OptimizerState
		case isCallOfModule(frame):
			return Activations
		case LoadsModel(stack[at : at+1]), !frame.IsUser() && strings.HasSuffix(name, ":__init__"):
			return Parameters
		}
	}
	return OtherTensors
}

// IsStepTemporary is true of the stack of an optimizer's step that works on all parameters at once. Only SGD makes its
// state there.
func IsStepTemporary(stack []record.Frame) bool {
	return slices.ContainsFunc(stack, func(frame record.Frame) bool {
		name := frameName(frame)
		return strings.HasPrefix(name, "torch/optim/") && strings.Contains(name, ":_multi_tensor_") && !strings.HasSuffix(name, "_sgd")
	})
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

// IsOfForwardPass is true of a path from a local of a function that a stack has inside a call of a torch module.
func IsOfForwardPass(path []record.Link, stack []record.Frame) bool {
	call := slices.IndexFunc(stack, isCallOfModule)
	return call >= 0 && len(path) > 0 && path[0].Kind == record.FrameLink &&
		slices.ContainsFunc(stack[call:], func(frame record.Frame) bool { return frame.Function == path[0].Label })
}

func isCallOfModule(frame record.Frame) bool {
	return strings.HasPrefix(frameName(frame), "torch/nn/modules/module.py:_call_impl")
}

// Advice that pays only on a device.
const (
	SmallerParameters = "keep the model in bfloat16 or quantised, or shard it over more GPUs"
	NoGrad            = "no backward pass used them, so see that the model runs under torch.no_grad(); or halve the batch"
	NoGradOrDetach    = "if this line only evaluates, run it under torch.no_grad(); and keep its results only after .detach()"
	OneAtATime        = "the optimizer's temporary copies: give it fused=True or foreach=False"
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
