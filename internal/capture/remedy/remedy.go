// Package remedy lists what whymem can do to a job's memory without a change to its code, and turns a choice of
// remedies into the job's environment. The probe carries out those that need more than a variable.
package remedy

import "slices"

// Remedy is one entry of the table.
type Remedy struct {
	ID, Does, Cost, Risk string
	// Without holds the lines of environment or of code that do the same without whymem.
	Without []string

	// Variables are NAME=VALUE settings for the job's environment.
	Variables []string
	// InProbe says that the probe does the work, so that no environment alone can stand in for it.
	InProbe bool
	// glibcOnly marks what does nothing under another allocator.
	glibcOnly bool
	allocator *allocator
	// amend changes a variable that may hold the job's own settings too.
	amend func(environ []string) []string
}

// ShedMapped is the one remedy that takes a size.
const ShedMapped = "shed-mapped"

// purgeAtOnce is in the words of jemalloc, of which polars and duckdb each have a copy.
const purgeAtOnce = "dirty_decay_ms:0,muzzy_decay_ms:0"

// All lists every remedy, in the order in which a Set names them.
var All = []Remedy{
	{
		ID: "gc", InProbe: true,
		Does:    "collects garbage whenever a Python process has grown",
		Cost:    "a pause for each collection, paced to about a tenth of the time at most",
		Risk:    "finalizers run sooner; nothing is collected while the job keeps gc disabled",
		Without: []string{"gc.collect(); gc.freeze()  # once, after start-up", "gc.collect()  # every few steps"},
	},
	{
		ID: "trim", InProbe: true, glibcOnly: true,
		Does:    "gives glibc's freed heap back whenever a process has grown",
		Cost:    "a few ms for each trim, and page faults when the memory is used again",
		Risk:    "threads that allocate wait while their arena is trimmed",
		Without: []string{`ctypes.CDLL("libc.so.6").malloc_trim(0)  # every few steps`},
	},
	fromVariables(Remedy{
		ID: "mmap-threshold", glibcOnly: true,
		Does: "maps each block of 128 KiB or more by itself, so that freeing it returns it",
		Cost: "page faults for every large temporary",
		Risk: "a job that churns large arrays can get much slower",
	}, "MALLOC_MMAP_THRESHOLD_=131072"),
	fromVariables(Remedy{
		ID: "arena-max", glibcOnly: true,
		Does: "keeps glibc to two arenas, so that threads reuse each other's freed memory",
		Cost: "threads wait for each other in malloc",
		Risk: "many threads that allocate at once can get much slower",
	}, "MALLOC_ARENA_MAX=2"),
	fromVariables(Remedy{
		ID:   "system-malloc",
		Does: "takes Python's small objects from malloc and not from pymalloc",
		Cost: "slower and slightly larger small objects",
		Risk: "Python ignores it under -I and -E",
	}, "PYTHONMALLOC=malloc"),
	fromVariables(Remedy{
		ID:   "arrow-system-pool",
		Does: "takes Arrow's buffers from malloc and not from its own pool",
		Cost: "slower allocation of large buffers",
		Risk: "glibc may keep the freed memory in its turn; add trim",
	}, "ARROW_DEFAULT_MEMORY_POOL=system"),
	fromVariables(Remedy{
		ID:   "pool-purge",
		Does: "makes the pools of polars and duckdb give freed pages back at once",
		Cost: "page faults when the memory is used again",
		Risk: "a job that churns large frames can get slower",
	}, "_RJEM_MALLOC_CONF="+purgeAtOnce, "DUCKDB_JE_MALLOC_CONF="+purgeAtOnce),
	fromAllocator("jemalloc", allocator{
		files: []string{"libjemalloc.so.2"}, debian: "libjemalloc2", fedora: "jemalloc", conda: "jemalloc",
	}),
	fromAllocator("tcmalloc", allocator{
		files:  []string{"libtcmalloc_minimal.so.4", "libtcmalloc.so.4"},
		debian: "libtcmalloc-minimal4", fedora: "gperftools-libs", conda: "gperftools",
	}),
	{
		ID: "freeze-before-fork", InProbe: true,
		Does:    "hides a parent's objects from its forked children's collectors, which would copy their pages",
		Cost:    "nothing measurable",
		Risk:    "a child never collects cycles among the objects that it inherited",
		Without: []string{"gc.freeze()  # just before the workers start"},
	},
	{
		ID: ShedMapped, InProbe: true,
		Does:    "bounds the job's resident pages of mapped data files, summed over its processes",
		Cost:    "a page fault, served from the page cache, when a dropped page is read again",
		Risk:    "a job that reads a larger set at random, over and over, gets slower",
		Without: []string{"mapping.madvise(mmap.MADV_DONTNEED)  # every few steps, on a shared mapping"},
	},
	fromVariables(Remedy{
		ID:   "cuda-lazy",
		Does: "loads each CUDA kernel when it is first used, and not all at the start; needs CUDA 11.7",
		Cost: "a short delay at each kernel's first launch",
		Risk: "a job that fills the GPU at its start may leave no room for a kernel that is loaded later",
	}, "CUDA_MODULE_LOADING=LAZY"),
	{
		ID: "expandable-segments", amend: withExpandableSegments,
		Does:    "lets torch grow its GPU segments in place, so that sizes that vary do not fragment them; needs torch 2.1",
		Cost:    "slower first allocations",
		Risk:    "an older torch refuses the option; sharing tensors between processes, and vLLM's memory pool, may fail",
		Without: []string{"PYTORCH_CUDA_ALLOC_CONF=" + expandableSegments},
	},
}

func fromVariables(r Remedy, variables ...string) Remedy {
	r.Variables, r.Without = variables, variables
	return r
}

func fromAllocator(id string, library allocator) Remedy {
	return Remedy{
		ID: id, allocator: &library,
		Does:    "replaces glibc's malloc with " + id,
		Cost:    "often none; the peak can be higher as well as lower",
		Risk:    "a library that brings its own allocator may clash with it; whymem no longer sees C++'s new",
		Without: []string{"LD_PRELOAD=" + library.files[0]},
	}
}

// Lookup finds a remedy by its id.
func Lookup(id string) (Remedy, bool) {
	at := slices.IndexFunc(All, func(r Remedy) bool { return r.ID == id })
	if at < 0 {
		return Remedy{}, false
	}
	return All[at], true
}

// Available returns nil if the remedy can be applied to a job with this environment, and otherwise says what to
// install.
func (r Remedy) Available(environ []string) error {
	if r.allocator == nil {
		return nil
	}
	_, err := r.allocator.find(r.ID, environ)
	return err
}

// Conflicts reports whether two remedies make no sense together.
func (r Remedy) Conflicts(other Remedy) bool {
	displaces := func(a, b Remedy) bool { return a.allocator != nil && (b.allocator != nil || b.glibcOnly) }
	return r.ID != other.ID && (displaces(r, other) || displaces(other, r))
}
