package record

import (
	"bytes"
	"io"
)

// HasEnd reports, from its last frame alone, whether a recording of some size is complete.
func HasEnd(in io.ReaderAt, size int64) bool {
	for _, length := range []int64{4 << 10, 1 << 20} {
		tail := make([]byte, min(size, length))
		n, _ := in.ReadAt(tail, size-int64(len(tail)))
		if at := bytes.LastIndex(tail[:n], frameMagic); at >= 0 {
			r := follow(nil, Lean)
			_, _ = r.readFrames(tail[at:n], true) // a frame that cannot be read is no end
			return r.IsComplete()
		}
	}
	return false
}
