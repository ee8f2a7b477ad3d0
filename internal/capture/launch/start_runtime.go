//go:build inherit

package launch

import (
	"syscall"
	_ "unsafe" // for go:linkname
)

// Go replaces the handlers and the mask before any code of ours runs, and keeps the old ones to itself. The linker
// lets us read them with -checklinkname=0, which must go with this file's tag.

//go:linkname firstHandlers runtime.fwdSig
var firstHandlers [65]uintptr

//go:linkname firstMask runtime.initSigmask
var firstMask signalSet

func signalsAtStart() (ignored, blocked signalSet) {
	const ignore = 1 // SIG_IGN
	for sig, handler := range firstHandlers {
		if handler == ignore {
			ignored |= setOf(syscall.Signal(sig))
		}
	}
	return ignored, firstMask
}
