package diagnose

import (
	"strings"

	"whymem/internal/record"
)

var nativeRetained = Cause{
	Name:  "native-retained",
	Brief: "live memory that no Python object leads to",
	Means: `C or C++ code has allocated memory and not freed it: a missing free, close or Py_DECREF, or a cache inside a
library. The collector cannot see it. The site is the line that called in; the holder is the library.`,
	Bad: `for n in range(frames):
    image = lib.grab(n)     # the library mallocs the pixels`,
	Fixed: `for n in range(frames):
    image = lib.grab(n)
    lib.release(image)`,
}

const leakedReference = "Python objects with a leaked reference"

// nativeHolder names the library of an unreached block. What Python or numpy allocated was an object's.
func nativeHolder(library string) string {
	switch name := baseName(library); {
	case name == "":
		return leakedReference
	case strings.HasPrefix(name, "python"), strings.HasPrefix(name, "libpython"), strings.HasPrefix(name, "_multiarray"):
		return leakedReference + " (from " + name + ")"
	default:
		return name
	}
}

// libraryAdvice is for libraries that keep memory on purpose, by a word in their name.
var libraryAdvice = []struct{ word, text string }{
	{"hdf5", "HDF5 caches chunks for each open variable: make the cache smaller (chunk_cache=, rdcc_nbytes=), or close files sooner"},
	{"onnxruntime", "onnxruntime keeps an arena for each session: reuse one, or set SessionOptions.enable_cpu_mem_arena = False"},
	{"arrow", "Arrow keeps a pool: call pyarrow.default_memory_pool().release_unused(), or set ARROW_DEFAULT_MEMORY_POOL=system"},
	{"gdal", "GDAL caches blocks, up to 5% of RAM by default: set GDAL_CACHEMAX"},
}

func (a *analysis) nativeFinding(r *retention) Finding {
	finding := Finding{
		Cause: nativeRetained.Name, Summary: "native code allocates memory and does not free it",
		Remedies: []Remedy{advice("free or close what this call returns; if the library offers no way, report it there")},
	}
	holder, holding := "", r.holders.largest()
	if names := r.holders.names(); len(names) > 0 {
		holder = names[0]
	}
	if holding.Reach != "" {
		finding.Evidence = []string{"the heap census found no path to it, from a Python root or from garbage"}
	} else if r.guessed == 0 {
		finding.Remedies[0] = advice("free what is allocated here, or bound the container that keeps it")
	}
	if holding.Reach == record.External || strings.HasPrefix(holder, leakedReference) {
		finding.Summary = "Python objects are kept by references that only native code holds"
		finding.Remedies[0] = advice("an extension that was given these objects keeps them, or lacks a Py_DECREF; release or fix it")
		return finding
	}
	for _, known := range libraryAdvice {
		if strings.Contains(strings.ToLower(holder), known.word) {
			finding.Summary, finding.Remedies[0] = "a library's own cache or pool keeps growing", advice("%s", known.text)
		}
	}
	return finding
}
