package record

import (
	"bytes"
	"io"
	"os"
)

// headerBytes is read to find the header, which has a frame of its own. A command line can be longer, but rarely is.
const headerBytes = 16 << 10

// OpenHeader reads only the start of a recording, unless that is damaged or the header is unusually long.
func OpenHeader(path string) (Header, error) {
	if file, err := os.Open(path); err == nil {
		start, _ := io.ReadAll(io.LimitReader(file, headerBytes))
		_ = file.Close()
		if length := measureFrame(start).length; length > 0 {
			start = start[:length]
		}
		if r, err := ReadWithin(bytes.NewReader(start), Lean); err == nil && r.Header.Format != 0 {
			return r.Header, nil
		}
	}
	recording, err := OpenWithin(path, Lean)
	if err != nil {
		return Header{}, err
	}
	return recording.Header, nil
}
