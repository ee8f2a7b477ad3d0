package libraries

import (
	"strings"
	"testing"

	"whymem/internal/record"
)

func adviceOf(known *Mechanism) string {
	if known == nil {
		return ""
	}
	return known.Advice
}

func TestPathsMatchTypesAndNotWordsInNames(t *testing.T) {
	for _, c := range []struct{ edge, linkType, want string }{
		{"elevation", "functools._lru_cache_wrapper", "lru_cache"},
		{"_work_queue", "_queue.SimpleQueue", "maxsize"},
		{"inbox", "Queue", "maxsize"},
		{"__traceback__", "traceback", "format_exc"},
		{"pending", "_asyncio.Task", "add_done_callback"},
		{"_sess", "onnxruntime.capi.onnxruntime_pybind11_state.InferenceSession", "enable_cpu_mem_arena"},
		{"memory", "ConversationMemory", ""},
		{"past_key_values", "DynamicCache", ""},
		{"dequeued", "list", ""},
		{"tracebacks", "list", ""},
		{"onnxruntime_results", "dict", ""},
	} {
		path := []record.Link{{Kind: record.ModuleLink, Label: "__main__"}, {Edge: c.edge, Type: c.linkType}, {Type: "bytes"}}
		if got := adviceOf(OfPath(record.Held{}, path)); (got == "") != (c.want == "") || !strings.Contains(got, c.want) {
			t.Errorf("%s, a %s: the advice is %q, want %q in it", c.edge, c.linkType, got, c.want)
		}
	}
}

func TestOnlyOneFullDequeOfSmallItemsIsBounded(t *testing.T) {
	full := record.Link{Type: "collections.deque", Length: 30, Count: 1, IsFull: true}
	for name, c := range map[string]struct {
		path []record.Link
		want bool
	}{
		"full":              {[]record.Link{full, {Type: "bytes"}}, true},
		"with room":         {[]record.Link{{Type: "collections.deque", Length: 30, Count: 1}, {Type: "bytes"}}, false},
		"one for each user": {[]record.Link{{Type: "dict", Length: 900}, {Type: "collections.deque", Length: 30, Count: 90, IsFull: true}}, false},
		"of long lists":     {[]record.Link{full, {Type: "list", Length: 9000}, {Type: "bytes"}}, false},
	} {
		if known := OfPath(record.Held{}, c.path); (known != nil && known.IsBounded) != c.want {
			t.Errorf("%s: got %+v", name, known)
		}
	}
}

func TestNativeLibrariesMatchByWholeName(t *testing.T) {
	for file, want := range map[string]string{
		"libhdf5.so": "HDF5", "libhdf5_serial.so": "HDF5", "libhdf5-8a1f3c2e.so": "HDF5", "libgdal.so": "GDAL",
		"libarrow.so": "Arrow", "onnxruntime_pybind11_state.so": "onnxruntime",
		"libnanoarrow.so": "", "narrowphase.so": "", "": "",
	} {
		if got := adviceOf(OfNative(file)); (got == "") != (want == "") || !strings.HasPrefix(got, want) {
			t.Errorf("%q: the advice is %q, want one about %q", file, got, want)
		}
	}
}

func TestWhatALibraryReturnsIsNotItsState(t *testing.T) {
	for _, c := range []struct{ module, function, want string }{
		{"torchmetrics/metric.py", "Metric._wrap_update.<locals>.wrapped_func", "reset()"},
		{"torchmetrics/metric.py", "Metric._wrap_compute.<locals>.wrapped_func", ""},
		{"jax/_src/compiler.py", "backend_compile", "shape"},
		{"jax/_src/pjit.py", "cache_miss", ""},
	} {
		stack := []record.Frame{{File: "/env/site-packages/" + c.module, Function: c.function}}
		if got := adviceOf(OfStack(stack)); (got == "") != (c.want == "") || !strings.Contains(got, c.want) {
			t.Errorf("%s in %s: the advice is %q, want %q in it", c.function, c.module, got, c.want)
		}
	}
}
