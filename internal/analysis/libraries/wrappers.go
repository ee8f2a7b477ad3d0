package libraries

import (
	"path"
	"regexp"

	"whymem/internal/record"
)

var (
	// Such as H5MM_malloc, CRYPTO_zalloc, PyMem_RawCalloc, c10::alloc_cpu, xmlStrdup, and the containers of C++ and Rust.
	wrapperName    = regexp.MustCompile(`(?i:(m|c|re|z|x|\b|_)alloc(at(e|or))?(\b|_)|memalign|strn?dup)|[a-z](Alloc|Malloc)|^<?(operator new|std::|__gnu_cxx::|core::|PyDataMem_)`)
	runtimeLibrary = regexp.MustCompile(`^(libc|libstdc\+\+|libc\+\+(abi)?|ld-musl)[.-]`)
)

// IsWrapper is true of a native frame that only passes a request for memory on.
func IsWrapper(frame record.Frame) bool {
	name := path.Base(frame.Library)
	// Python exports whatever makes an object, so a frame without a name is its allocator's.
	return wrapperName.MatchString(frame.Function) || runtimeLibrary.MatchString(name) || (frame.Function == "" && AllocatesObjects(name))
}
