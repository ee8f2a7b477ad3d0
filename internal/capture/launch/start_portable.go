//go:build !inherit

package launch

import (
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
)

// signalsAtStart is for a plain `go build`. Go tells only whether HUP and INT were ignored, and a shell that ignores
// INT for a background command ignores QUIT as well. It has also unblocked the signals that end a process.
func signalsAtStart() (ignored, blocked signalSet) {
	if signal.Ignored(syscall.SIGHUP) {
		ignored |= setOf(syscall.SIGHUP)
	}
	if signal.Ignored(syscall.SIGINT) {
		ignored |= setOf(syscall.SIGINT, syscall.SIGQUIT)
	}
	var mask unix.Sigset_t
	_ = unix.PthreadSigmask(unix.SIG_BLOCK, nil, &mask) // fails only on bad arguments
	return ignored, signalSet(mask.Val[0])
}
