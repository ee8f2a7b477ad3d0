package ledger

import (
	"slices"
	"strings"

	"whymem/internal/analysis/libraries"
	"whymem/internal/record"
)

// LibraryOf is the path of the native library that called malloc for a stack, or "".
func (l *Ledger) LibraryOf(stack record.StackID) string {
	return strings.TrimPrefix(l.Frames[stack].Library, "?")
}

// NativeStack returns the commonest native frames of the blocks that stayed at a stack, innermost first, or nil.
func (l *Ledger) NativeStack(stack record.StackID) (native []record.Frame) {
	blocks := map[record.StackID]float64{}
	for _, unwound := range l.Unwound {
		if unwound.Stack == stack {
			blocks[unwound.Native] += float64(unwound.Blocks)
		}
	}
	if len(blocks) == 0 {
		return nil
	}
	for _, frame := range slices.Backward(l.Frames.Stack(Ranked(blocks)[0])) {
		if frame.Library != "" {
			native = append(native, frame)
		}
	}
	return native
}

// Allocator is the native frame that asked for a stack's memory: the first that is no allocator's wrapper, or else
// the caller of malloc. Its Library is "" if there is none.
func (l *Ledger) Allocator(stack record.StackID) record.Frame {
	for _, frame := range l.NativeStack(stack) {
		if !libraries.IsWrapper(frame) {
			return frame
		}
	}
	return record.Frame{Library: l.LibraryOf(stack), Function: l.Frames[stack].Function}
}

// NativeNames is "H5Screate in libhdf5.so" for each frame. Neighbours that have no symbol share one line.
func NativeNames(frames []record.Frame) (names []string) {
	for _, frame := range frames {
		names = append(names, Place{File: BaseName(frame.Library), Function: frame.Function}.String())
	}
	return slices.Compact(names)
}
