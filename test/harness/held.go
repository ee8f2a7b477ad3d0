package harness

import (
	"io"
	"os/exec"
	"strings"
	"testing"
)

// Held is a job that runs until its input is closed.
type Held struct {
	*Process
	Input io.WriteCloser
	// PIDs are what it printed after "ready".
	PIDs []string
}

// StartHeld starts such a job, and waits until it says that it is ready.
func StartHeld(t testing.TB, command *exec.Cmd) *Held {
	t.Helper()
	input, err := command.StdinPipe()
	Must(t, err)
	job := Start(t, command)
	return &Held{job, input, strings.Fields(job.Await("ready"))}
}

// Finish lets the job end, and waits for that.
func (h *Held) Finish() Result {
	h.t.Helper()
	_ = h.Input.Close()
	return h.Wait()
}
