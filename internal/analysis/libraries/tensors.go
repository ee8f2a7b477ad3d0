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
