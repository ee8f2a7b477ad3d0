package launch

import (
	"errors"
	"fmt"
	"syscall"

	"whymem/internal/scrub"
)

// Exit codes for a job that never started, as coreutils' timeout has them.
const (
	ExitFailed        = 125 // our own failure
	ExitNotExecutable = 126
	ExitNotFound      = 127
)

// StartError says, in one line, why a job did not start and what to do about it.
type StartError struct {
	ExitCode int
	Message  string
}

func (e *StartError) Error() string {
	return e.Message
}

func cannotStart(name string, code int, format string, args ...any) error {
	message := "cannot run " + shellWord(name) + ": " + fmt.Sprintf(format, args...)
	return &StartError{ExitCode: code, Message: scrub.Text(message)}
}

func shellWord(word string) string {
	return scrub.ShellLine(scrub.Command([]string{word}))
}

// explainExecError covers what the look-up could not foresee.
func explainExecError(name string, err error) error {
	switch {
	case errors.Is(err, syscall.ENOENT):
		return cannotStart(name, ExitNotFound, "it exists, but its loader or interpreter does not; use a build made for this system")
	case errors.Is(err, syscall.ENOEXEC):
		return cannotStart(name, ExitNotExecutable, "it is not a program for this machine; use a build for this CPU and system")
	case errors.Is(err, syscall.ETXTBSY):
		return cannotStart(name, ExitNotExecutable, "it is still being written; try again once that has finished")
	case errors.Is(err, syscall.E2BIG):
		return cannotStart(name, ExitNotExecutable, "its arguments and environment are too long; pass them in a file")
	case errors.Is(err, syscall.EAGAIN), errors.Is(err, syscall.ENOMEM), errors.Is(err, syscall.EMFILE), errors.Is(err, syscall.ENFILE):
		return cannotStart(name, ExitFailed, "no new process could be made (%v); check ulimit -a and free memory", err)
	default:
		return cannotStart(name, ExitNotExecutable, "%v; check that it runs without whymem", err)
	}
}
