// Package libraries is what whymem knows of particular libraries: their types, pools and calls, the ways in which they
// are known to keep memory, and the advice that fits.
package libraries

import (
	"regexp"
	"slices"
	"strings"

	"whymem/internal/record"
)

// Mechanism is a known way of keeping memory, with the advice that fits it.
type Mechanism struct {
	Summary, Advice string
	// IsByDesign is set where a library does as it should, and the caller must change. Other advice is for whoever wrote
	// the code that keeps the memory.
	IsByDesign bool
	// IsBounded is set for a container that stops growing by itself.
	IsBounded bool
	// PinsHeap is set if what is kept has many small blocks, which fragment the heap for every line.
	PinsHeap bool
}

const (
	// A tensor's own storage is three structures away, and its gradient's five. Anything further is in its graph.
	graphHops = 6
	// No element of an array is this large, so a view that holds more than this for each is a small part of its base.
	largestElement = 64
)

type pathMatcher func(held record.Held, path []record.Link) bool

// passesType matches whole names of types. A type written in C has its module in its name, and a class has not.
func passesType(names ...string) pathMatcher {
	return func(_ record.Held, path []record.Link) bool {
		return slices.ContainsFunc(path, func(link record.Link) bool { return slices.Contains(names, link.Type) })
	}
}

// passesPackage matches any native type of a package.
func passesPackage(name string) pathMatcher {
	return func(_ record.Held, path []record.Link) bool {
		return slices.ContainsFunc(path, func(link record.Link) bool { return strings.HasPrefix(link.Type, name+".") })
	}
}

func endsInTensor(_ record.Held, path []record.Link) bool {
	return len(path) > 0 && slices.Contains([]string{"Tensor", "Parameter"}, path[len(path)-1].ShortType())
}

// nodeType matches the types of torch's autograd nodes: MeanBackward0, or SquareBackward for a Function named Square.
var nodeType = regexp.MustCompile(`^\w+Backward\d?$`)

// KeepsGraph is true of memory that a tensor or a grad_fn holds through its autograd graph.
func KeepsGraph(held record.Held, path []record.Link) bool {
	return endsInTensor(held, path) && held.Hops >= graphHops || len(path) > 0 && nodeType.MatchString(path[len(path)-1].Type)
}

// A parameter has no graph of its own.
func gradientKeepsGraph(held record.Held, path []record.Link) bool {
	return KeepsGraph(held, path) && path[len(path)-1].ShortType() == "Parameter"
}

func endsInSmallView(held record.Held, path []record.Link) bool {
	if len(path) == 0 {
		return false
	}
	leaf := path[len(path)-1]
	return leaf.Kind == record.ViewLink && held.Bytes > largestElement*leaf.Length*int64(leaf.Count)
}

// passesClass matches a path through a class itself, and so through its attributes.
func passesClass(name string) pathMatcher {
	return func(_ record.Held, path []record.Link) bool {
		return slices.ContainsFunc(path, func(link record.Link) bool { return link.Type == "type" && link.Label == name })
	}
}

// A cache with a maxsize shows the collector its entries itself, and one without shows its dict.
func passesBoundedCache(_ record.Held, path []record.Link) bool {
	at := slices.IndexFunc(path, func(link record.Link) bool { return link.Type == "functools._lru_cache_wrapper" })
	return at >= 0 && at+1 < len(path) && path[at+1].Type != "dict" && path[at+1].Type != "function"
}

// passesFullDeque matches one deque at its maxlen, unless a longer container in it may be what grows.
func passesFullDeque(_ record.Held, path []record.Link) bool {
	at := slices.IndexFunc(path, func(link record.Link) bool { return link.IsFull && link.Count == 1 })
	return at >= 0 && !slices.ContainsFunc(path[at+1:], func(link record.Link) bool { return IsContainer(link) && link.Length > path[at].Length })
}

// The first that fits is given.
var ofPaths = []struct {
	fits pathMatcher
	Mechanism
}{
	{gradientKeepsGraph, Mechanism{
		Summary:    "a parameter's .grad keeps the autograd graph of every step",
		Advice:     "backward(create_graph=True) gives a gradient a graph: set this .grad to None after each step, or use torch.autograd.grad",
		IsByDesign: true,
		PinsHeap:   true,
	}},
	{KeepsGraph, Mechanism{
		Summary:    "a kept tensor keeps its whole autograd graph",
		Advice:     "keep .item() or .detach() of the tensor, or compute it under torch.no_grad()",
		IsByDesign: true,
		PinsHeap:   true,
	}},
	{endsInSmallView, Mechanism{
		Summary: "small views keep their large base arrays",
		Advice:  "keep a .copy() of the slice, so that the array it was cut from can go",
	}},
	{passesClass("Gcf"), openFigures},
	{passesType("traceback"), Mechanism{
		Summary: "stored exceptions keep their frames, and every local in them",
		Advice:  "keep str(error) or traceback.format_exc(), not the exception",
	}},
	{passesType("Queue", "LifoQueue", "PriorityQueue", "JoinableQueue", "_queue.SimpleQueue"), Mechanism{
		Summary: "a queue is filled faster than it is emptied",
		Advice:  "bound the work in flight: a queue with maxsize, or a semaphore around submit()",
	}},
	{passesType("_asyncio.Task", "_asyncio.Future"), Mechanism{
		Summary: "asyncio tasks or futures are kept, with their frames and results",
		Advice:  "drop each task when it is done (add_done_callback), and give those that wait a timeout",
	}},
	{passesBoundedCache, Mechanism{
		Summary:   "a function's cache is still filling, up to its maxsize",
		Advice:    "if that is too much, lower the maxsize of its lru_cache, or call its cache_clear() between items",
		IsBounded: true,
	}},
	{passesFullDeque, Mechanism{
		Summary:   "a deque has filled up to its maxlen, and grows further only if its items do",
		Advice:    "if that is too much, lower its maxlen, or keep less in each item",
		IsBounded: true,
	}},
	{passesType("functools._lru_cache_wrapper"), Mechanism{
		Summary: "a function's cache keeps its results and arguments",
		Advice:  "bound the cache, as with lru_cache(maxsize=128), or call its cache_clear() between items",
	}},
	{passesPackage("onnxruntime"), Mechanism{
		Summary: "onnxruntime's arena grows and never shrinks",
		Advice:  "reuse one session, or set SessionOptions.enable_cpu_mem_arena = False",
	}},
}

var openFigures = Mechanism{
	Summary:    "pyplot keeps every figure until it is closed",
	Advice:     "call plt.close(figure) after saving it, or use matplotlib.figure.Figure without pyplot",
	IsByDesign: true,
}

func compilation(tool, advice string) Mechanism {
	return Mechanism{Summary: tool + " compiles again and again, and keeps each result", Advice: advice, IsByDesign: true}
}

var (
	jitShapes   = compilation("jax.jit", "each new input shape is compiled: pad the inputs to a few shapes, or call jax.clear_caches()")
	metricState = Mechanism{
		Summary: "a metric keeps every batch until it is reset", Advice: "call the metric's reset() at the end of each epoch", IsByDesign: true,
	}
)

// ofFrames goes by a frame that the allocating stack passes: a file in site-packages, and a word in the function's name.
// None of them makes what the library returns, since it is the caller who keeps that.
var ofFrames = []struct {
	module, function string
	Mechanism
}{
	{"jax/_src/interpreters/mlir.py", "", jitShapes},
	{"jax/_src/compiler.py", "", jitShapes},
	{"torch/_dynamo/convert_frame.py", "", compilation("torch.compile", "each new input shape may be compiled: pad the inputs to a few shapes, or pass dynamic=True")},
	{"torchmetrics/metric.py", "_wrap_update", metricState},
	{"torchmetrics/metric.py", "_copy_state_dict", metricState},
}

// OfStack returns the mechanism behind Python objects that were allocated under some frames and stay, or nil.
func OfStack(stack []record.Frame) *Mechanism {
	for i, known := range ofFrames {
		if slices.ContainsFunc(stack, func(f record.Frame) bool {
			return f.Module() == known.module && strings.Contains(f.Function, known.function)
		}) {
			return &ofFrames[i].Mechanism
		}
	}
	return nil
}

var keptTensors = Mechanism{
	Summary: "tensors are kept that Python can still reach",
	Advice:  "keep fewer, or only numbers (.item()); a slice keeps its whole tensor unless you .clone() it",
}

// OfPath returns the mechanism by which a path from a Python root keeps memory on the host, or nil.
func OfPath(held record.Held, path []record.Link) *Mechanism {
	known := OfDevicePath(held, path)
	if known == nil && endsInTensor(held, path) {
		return &keptTensors
	}
	return known
}

// OfDevicePath is OfPath for memory on a GPU, where a tensor is nothing to remark on.
func OfDevicePath(held record.Held, path []record.Link) *Mechanism {
	for i := range ofPaths {
		if ofPaths[i].fits(held, path) {
			return &ofPaths[i].Mechanism
		}
	}
	return nil
}

// ofNative is for libraries that keep memory on purpose, by their names.
var ofNative = map[string]string{
	"hdf5":        "HDF5 caches chunks for each open variable: make the cache smaller (chunk_cache=, rdcc_nbytes=), or close files sooner",
	"onnxruntime": "onnxruntime keeps an arena for each session: reuse one, or set SessionOptions.enable_cpu_mem_arena = False",
	"arrow":       "Arrow keeps a pool: call pyarrow.default_memory_pool().release_unused(), or set ARROW_DEFAULT_MEMORY_POOL=system",
	"sqlite3":     inMemoryDatabase,
	"duckdb":      inMemoryDatabase,
	"gdal":        "GDAL caches blocks, up to 5% of RAM by default: set GDAL_CACHEMAX",
}

const inMemoryDatabase = "an in-memory database keeps all its rows: give it a file, or delete what you no longer need"

// libraryName finds "hdf5" in the file names libhdf5.so.310, libhdf5_serial.so and libhdf5-8a1f3c2e.so.
var libraryName = regexp.MustCompile(`^(?:lib|_)?([a-z0-9]+)`)

// OfNative returns the mechanism by which the native library with a file name keeps memory, or nil.
func OfNative(file string) *Mechanism {
	if match := libraryName.FindStringSubmatch(file); match != nil && ofNative[match[1]] != "" {
		return &Mechanism{Summary: "a library's own cache or pool keeps growing", Advice: ofNative[match[1]]}
	}
	return nil
}

// OfSharedFiles returns the mechanism behind files of shared memory with these paths or patterns, or nil.
func OfSharedFiles(names []string) *Mechanism {
	if !slices.ContainsFunc(names, func(name string) bool { return strings.Contains(name, "/torch_") }) {
		return nil
	}
	return &Mechanism{
		Summary: "tensors from other processes are kept, each with its shared memory",
		Advice:  "keep a .clone() of what you need from a batch; a slice keeps all of it",
	}
}
