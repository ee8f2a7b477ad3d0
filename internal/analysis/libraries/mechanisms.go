// Package libraries is what whymem knows of particular libraries: their types, pools and calls, the ways in which they
// are known to keep memory, and the advice that fits. No other part of the analysis names one.
package libraries

import (
	"slices"
	"strings"

	"whymem/internal/record"
)

// Mechanism is a known way of keeping memory, with the advice that fits it.
type Mechanism struct{ Summary, Advice string }

const (
	// A tensor's own storage is three structures away, and its gradient's five. Anything further is in its graph.
	graphHops = 6
	// No element of an array is this large, so a view that holds more than this for each is a small part of its base.
	largestElement = 64
)

type pathMatcher func(held record.Held, path []record.Link) bool

func passesThrough(words ...string) pathMatcher {
	return func(_ record.Held, path []record.Link) bool {
		return slices.ContainsFunc(path, func(link record.Link) bool {
			text := strings.ToLower(link.Type + " " + link.Edge)
			return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(text, word) })
		})
	}
}

func endsInTensor(_ record.Held, path []record.Link) bool {
	return len(path) > 0 && slices.Contains([]string{"Tensor", "Parameter"}, path[len(path)-1].ShortType())
}

func keepsGraph(held record.Held, path []record.Link) bool {
	return endsInTensor(held, path) && held.Hops >= graphHops
}

func endsInSmallView(held record.Held, path []record.Link) bool {
	if len(path) == 0 {
		return false
	}
	leaf := path[len(path)-1]
	return leaf.Kind == record.ViewLink && held.Bytes > largestElement*leaf.Length*int64(leaf.Count)
}

// The first that fits is given.
var ofPaths = []struct {
	fits pathMatcher
	Mechanism
}{
	{keepsGraph, Mechanism{
		"a kept tensor keeps its whole autograd graph",
		"keep .item() or .detach() of the tensor, or compute it under torch.no_grad()",
	}},
	{endsInSmallView, Mechanism{
		"small views keep their large base arrays",
		"keep a .copy() of the slice, so that the array it was cut from can go",
	}},
	{passesThrough("traceback"), Mechanism{
		"stored exceptions keep their frames, and every local in them",
		"keep str(error) or traceback.format_exc(), not the exception",
	}},
	{passesThrough("queue"), Mechanism{
		"a queue is filled faster than it is emptied",
		"bound the work in flight: a queue with maxsize, or a semaphore around submit()",
	}},
	{passesThrough("_asyncio.task", "_asyncio.future"), Mechanism{
		"asyncio tasks or futures are kept, with their frames and results",
		"drop each task when it is done (add_done_callback), and give those that wait a timeout",
	}},
	{passesThrough("cache", "memo"), Mechanism{
		"a cache has no bound",
		"bound the cache, as with lru_cache(maxsize=128), or clear it between items",
	}},
	{passesThrough("onnxruntime"), Mechanism{
		"onnxruntime's arena grows and never shrinks",
		"reuse one session, or set SessionOptions.enable_cpu_mem_arena = False",
	}},
}

var keptTensors = Mechanism{
	"tensors are kept that Python can still reach",
	"keep fewer, or only numbers (.item()); a slice keeps its whole tensor unless you .clone() it",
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

// ofNative is for libraries that keep memory on purpose, by a word in their name.
var ofNative = []struct{ word, advice string }{
	{"hdf5", "HDF5 caches chunks for each open variable: make the cache smaller (chunk_cache=, rdcc_nbytes=), or close files sooner"},
	{"onnxruntime", "onnxruntime keeps an arena for each session: reuse one, or set SessionOptions.enable_cpu_mem_arena = False"},
	{"arrow", "Arrow keeps a pool: call pyarrow.default_memory_pool().release_unused(), or set ARROW_DEFAULT_MEMORY_POOL=system"},
	{"gdal", "GDAL caches blocks, up to 5% of RAM by default: set GDAL_CACHEMAX"},
}

// OfNative returns the mechanism by which a native library keeps memory, or nil.
func OfNative(name string) (known *Mechanism) {
	for _, library := range ofNative {
		if strings.Contains(strings.ToLower(name), library.word) {
			known = &Mechanism{"a library's own cache or pool keeps growing", library.advice}
		}
	}
	return known
}

// OfSharedFiles returns the mechanism behind files of shared memory with these paths or patterns, or nil.
func OfSharedFiles(names []string) *Mechanism {
	if !slices.ContainsFunc(names, func(name string) bool { return strings.Contains(name, "/torch_") }) {
		return nil
	}
	return &Mechanism{
		"tensors from other processes are kept, each with its shared memory",
		"keep a .clone() of what you need from a batch; a slice keeps all of it",
	}
}
