package libraries

import (
	"regexp"
	"slices"
	"strings"

	"whymem/internal/record"
)

// IsArray is true of an object whose length counts numbers, and not other objects.
func IsArray(link record.Link) bool { return strings.HasSuffix(link.Type, "ndarray") }

// PlainThread is the type of a thread that is no subclass.
const PlainThread = "Thread"

// ThreadObjectIn returns the type of the Thread that a path passes, which keeps its arguments, or "".
func ThreadObjectIn(path []record.Link) string {
	for i, link := range path {
		isRegistered := i == 2 && path[0].Label == "threading" && path[1].Edge == "_active"
		if isRegistered || link.Type == PlainThread || link.Type == "Timer" {
			return link.Type
		}
	}
	return ""
}

// IsContainer is true of Python's own containers.
func IsContainer(link record.Link) bool {
	return slices.Contains([]string{"list", "dict", "set", "collections.deque", "collections.OrderedDict", "collections.defaultdict"}, link.Type)
}

var servesPython = regexp.MustCompile(`^$|python|libc10|libtorch|libarrow|/numpy/|/pandas/|/PIL/`)

// ServesPython is true of a native library, given by its path, whose blocks nearly always belong to a Python object.
func ServesPython(path string) bool { return servesPython.MatchString(path) }

// AllocatesObjects is true of a native library, given by its short name, whose blocks are Python objects or their data.
func AllocatesObjects(name string) bool {
	return strings.HasPrefix(name, "python") || strings.HasPrefix(name, "libpython") || strings.HasPrefix(name, "_multiarray")
}

var callsForeign = regexp.MustCompile(`^(libffi|_cffi_backend|_ctypes)`)

// CallsForeign is true of a native library, given by its short name, through which Python code calls any C function.
func CallsForeign(name string) bool { return callsForeign.MatchString(name) }

var handlesObjects = regexp.MustCompile(`^$|/lib-dynload/|/_cffi_backend|/libffi|/numpy/|/(lib)?python[^/]*$`)

// HandlesObjects is true of a native library, given by its path, through which nearly every object passes.
func HandlesObjects(path string) bool { return handlesObjects.MatchString(path) }

// Pool is an allocator of a library's own.
type Pool struct {
	Mechanism
	Name, Evidence string
	// RemedyID is the remedy that avoids it, and Remedy how to apply that by hand.
	RemedyID, Remedy string
	library          string
}

// ArrowPool is the one pool whose live share a census knows.
var ArrowPool = Pool{
	Mechanism: Mechanism{Summary: "freed, but Arrow's pool keeps it", Advice: "or call pyarrow.default_memory_pool().release_unused() every few steps"},
	Name:      "Arrow's memory pool", Evidence: "the pool is larger than what Arrow itself counts as allocated",
	RemedyID: "arrow-system-pool", Remedy: "set ARROW_DEFAULT_MEMORY_POOL=system", library: "libarrow",
}

var purges = map[string]string{"polars": "_RJEM_MALLOC_CONF", "duckdb": "DUCKDB_JE_MALLOC_CONF"}

// PurgeOf returns the remedy for the pool of the native library with a file name, and how to apply it by hand, or "".
func PurgeOf(file string) (id, text string) {
	for name, variable := range purges {
		if strings.Contains(file, name) {
			return "pool-purge", "to see whether it is freed memory, set " + variable + "=dirty_decay_ms:0,muzzy_decay_ms:0"
		}
	}
	return "", ""
}

// IsMappedBy reports whether the native library at a path is the pool's.
func (p Pool) IsMappedBy(path string) bool { return strings.Contains(path, p.library) }
