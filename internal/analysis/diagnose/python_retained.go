package diagnose

import (
	"slices"
	"strings"

	"whymem/internal/analysis/ledger"
	"whymem/internal/record"
)

var pythonRetained = Cause{
	Name:  "python-retained",
	Brief: "Python objects that are still reachable keep piling up",
	Means: `A global, or a local of a running function, leads to more and more objects: a list, a cache, a queue, a
stored exception, a view of a large array, a tensor with its autograd graph. No collection can free them. The site is
the line that allocated the memory; the holder is the path that keeps it, and that is usually the line to change.`,
	Bad: `for batch in loader:
    total += loss_of(batch)         # keeps every batch's graph`,
	Fixed: `for batch in loader:
    total += loss_of(batch).item()`,
}

const (
	// A tensor's own storage is three structures away, and its gradient's five. Anything further is in its graph.
	graphHops = 6
	// No element of an array is this large, so a view that holds more than this for each is a small part of its base.
	largestElement = 64
)

// A shape is a way of keeping memory that has advice of its own. The first that fits is given.
type shape struct {
	fits    func(ledger.Holding) bool
	summary string
	advice  string
}

func passesThrough(words ...string) func(ledger.Holding) bool {
	return func(holding ledger.Holding) bool {
		return slices.ContainsFunc(holding.Path, func(link record.Link) bool {
			text := strings.ToLower(link.Type + " " + link.Edge)
			return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(text, word) })
		})
	}
}

func leafOf(holding ledger.Holding) record.Link {
	if len(holding.Path) == 0 {
		return record.Link{}
	}
	return holding.Path[len(holding.Path)-1]
}

func isTensor(link record.Link) bool {
	return shortType(link) == "Tensor" || shortType(link) == "Parameter"
}

var shapes = []shape{
	{
		func(h ledger.Holding) bool { return isTensor(leafOf(h)) && h.Hops >= graphHops },
		"a kept tensor keeps its whole autograd graph",
		"keep .item() or .detach() of the tensor, or compute it under torch.no_grad()",
	},
	{
		func(h ledger.Holding) bool {
			leaf := leafOf(h)
			return leaf.Kind == record.ViewLink && h.Bytes > largestElement*leaf.Length*int64(leaf.Count)
		},
		"small views keep their large base arrays",
		"keep a .copy() of the slice, so that the array it was cut from can go",
	},
	{
		passesThrough("traceback"),
		"stored exceptions keep their frames, and every local in them",
		"keep str(error) or traceback.format_exc(), not the exception",
	},
	{
		passesThrough("queue"),
		"a queue is filled faster than it is emptied",
		"bound the work in flight: a queue with maxsize, or a semaphore around submit()",
	},
	{
		passesThrough("_asyncio.task", "_asyncio.future"),
		"asyncio tasks or futures are kept, with their frames and results",
		"drop each task when it is done (add_done_callback), and give those that wait a timeout",
	},
	{
		passesThrough("cache", "memo"),
		"a cache has no bound",
		"bound the cache, as with lru_cache(maxsize=128), or clear it between items",
	},
	{
		passesThrough("onnxruntime"),
		"onnxruntime's arena grows and never shrinks",
		"reuse one session, or set SessionOptions.enable_cpu_mem_arena = False",
	},
	{
		func(h ledger.Holding) bool { return isTensor(leafOf(h)) },
		"tensors are kept that Python can still reach",
		"keep fewer, or only numbers (.item()); a slice keeps its whole tensor unless you .clone() it",
	},
}

func (a *analysis) pythonFinding(r *retention) Finding {
	holding := r.holders.largest()
	finding := Finding{
		Cause: pythonRetained.Name, Summary: "objects pile up that Python can still reach",
		Remedies: []Remedy{advice("let go of them where they are held: keep a summary, bound the container, or write them out")},
	}
	if len(holding.Path) == 0 {
		finding.Remedies[0] = advice("find what keeps the objects from this line, and keep fewer")
		return finding
	}
	finding.Evidence = []string{"the heap census found a path to them, so no collection can free them"}
	if at := slices.IndexFunc(shapes, func(s shape) bool { return s.fits(holding) }); at >= 0 {
		finding.Summary, finding.Remedies[0] = shapes[at].summary, advice("%s", shapes[at].advice)
	} else if owner := a.registryOwner(holding.Path[0]); owner != "" {
		finding.Summary = owner + " keeps them in a registry of its own"
		finding.Remedies[0] = advice("close or unregister each one when you are done with it, or reuse one")
	}
	return finding
}

// registryOwner names the library whose global a path starts at, or gives "" for the user's own.
func (a *analysis) registryOwner(root record.Link) string {
	if root.Kind == record.InterpreterLink {
		return "the interpreter"
	}
	name, _, _ := strings.Cut(root.Label, ".")
	for _, frame := range a.Frames {
		if module := frame.Module(); root.Kind == record.ModuleLink && (module == name+".py" || strings.HasPrefix(module, name+"/")) {
			return name
		}
	}
	return ""
}
