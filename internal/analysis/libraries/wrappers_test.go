package libraries

import (
	"testing"

	"whymem/internal/record"
)

func TestIsWrapper(t *testing.T) {
	for want, functions := range map[bool][]string{
		true: {
			"H5MM_malloc", "H5FL_reg_calloc", "CRYPTO_zalloc", "PyMem_RawCalloc", "c10::alloc_cpu", "xmlStrdup", "xmalloc", "operator new",
			"std::vector::_M_default_append", "alloc::raw_vec::finish_grow", "sqlite3Malloc",
		},
		false: {"", "H5S_create", "upb_util_HasUnsetRequired", "nc4_get_var_meta", "locale_init", "ballot_count", "tokenizers::models::bpe::merge_word"},
	} {
		for _, function := range functions {
			if got := IsWrapper(record.Frame{Library: "/opt/libtables.so", Function: function}); got != want {
				t.Errorf("%q: got %v", function, got)
			}
		}
	}
	if !IsWrapper(record.Frame{Library: "/lib/libc.so.6", Function: "fopen"}) {
		t.Error("libc allocates for its caller")
	}
}
