package report

import (
	"strings"

	"whymem/internal/analysis/ledger"
)

// Share is the memory of one full stack.
type Share struct {
	// Key is a cause in Growth, and a Layer's key in AtPeak.
	Key string
	// Stack is outermost first. It is never empty: memory that has no stack has a frame that says what it is.
	Stack []Frame
	Bytes int64
	// Phase is the whymem.phase() that allocated it, if any. OnGPU is set for device memory.
	Phase string
	OnGPU bool
}

// Frame is one level of a Share's stack.
type Frame struct {
	ledger.Place
	Kind FrameKind
}

// FrameKind says whose code a frame is.
type FrameKind string

// The kinds of frame.
const (
	UserFrame    FrameKind = "user"
	LibraryFrame FrameKind = "library" // Python code that is not the user's
	NativeFrame  FrameKind = "native"  // the caller of malloc or mmap; File is its library
	LabelFrame   FrameKind = "label"   // no code: Function says what the memory is
)

// Name is short: "main (serve.py:46)", "grow in libcache.so", or a label.
func (f Frame) Name() string {
	switch f.Kind {
	case LabelFrame:
		return f.Function
	case NativeFrame:
		return ledger.Place{File: ledger.BaseName(f.File), Function: f.Function}.String()
	default:
		return f.Function + " (" + ledger.Place{File: f.File, Line: f.Line}.String() + ")"
	}
}

// IsOffset reports whether the frame is native code that has only an offset for a name, as in a stripped library.
func (f Frame) IsOffset() bool { return f.Kind == NativeFrame && strings.HasPrefix(f.Function, "+0x") }

// Growth splits the findings by stack, in their order. The shares of each add up to its Bytes exactly.
func (t *Timeline) Growth() []Share {
	if t.GrowthByStack == nil {
		return nil
	}
	return t.GrowthByStack()
}

// AtPeak splits the job's memory on the host at PeakSeconds by stack. It adds up to WithBursts at that time.
func (t *Timeline) AtPeak() []Share {
	if t.PeakByStack == nil {
		return nil
	}
	return t.PeakByStack()
}
