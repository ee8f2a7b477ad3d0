package fix

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"whymem/internal/capture/launch"
)

const (
	// tick is how often Run reports the elapsed time.
	tick = time.Second
	// A signal to the whole group may end the job this long before we hear of it, and that is no failure of the job's.
	signalLag = 100 * time.Millisecond
)

// runner runs one command at a time, and leaves no process of it behind for the next. The commands stay in our
// process group, so that Ctrl-Z and a kill of the group reach them.
type runner struct {
	tree    *tree
	signals chan os.Signal
	// interrupt is the signal that stopped the trials, or 0.
	interrupt syscall.Signal
	// inputStart is where stdin stood at first, or -1 if it is not a file and so cannot be read again.
	inputStart int64
}

// newRunner starts to catch the signals that would end us, and to adopt orphans.
func newRunner() (*runner, error) {
	tree, err := newTree()
	if err != nil {
		return nil, err
	}
	r := &runner{tree: tree, signals: make(chan os.Signal, 2), inputStart: -1}
	for _, sig := range []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
		if !signal.Ignored(sig) {
			signal.Notify(r.signals, sig)
		}
	}
	if info, err := os.Stdin.Stat(); err == nil && info.Mode().IsRegular() {
		if start, err := os.Stdin.Seek(0, io.SeekCurrent); err == nil {
			r.inputStart = start
		}
	}
	return r, nil
}

// dropsInput is true if stdin is a pipe, whose data the runs do not get.
func dropsInput() bool {
	info, err := os.Stdin.Stat()
	return err == nil && info.Mode()&os.ModeNamedPipe != 0
}

// Run runs a command with its output in log, and calls waiting each second. It returns the command's exit status
// once its whole tree is gone. If interrupt is set by then, the run does not count.
func (r *runner) Run(command *exec.Cmd, log *os.File, waiting func(elapsed time.Duration)) (int, error) {
	exits, err := r.startJob(command, log)
	if err != nil {
		return 0, err
	}
	ticker, started := time.NewTicker(tick), time.Now()
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			waiting(time.Since(started))
		case sig := <-r.signals:
			r.interrupt = sig.(syscall.Signal)
			return 0, r.tree.end(command.Process.Pid, r.signals)
		case exit := <-exits:
			err := r.tree.end(0, nil)
			if exit.Status() != 0 {
				time.Sleep(signalLag)
			}
			r.isInterrupted()
			return exit.Status(), err
		}
	}
}

// startJob is start for the recorder of a job, which gets our input if that can be read again.
func (r *runner) startJob(command *exec.Cmd, log *os.File) (<-chan launch.Exit, error) {
	if r.inputStart >= 0 {
		if _, err := os.Stdin.Seek(r.inputStart, io.SeekStart); err != nil {
			return nil, fmt.Errorf("rewind stdin: %w", err)
		}
		command.Stdin = os.Stdin
	}
	return start(command, log)
}

func start(command *exec.Cmd, log *os.File) (<-chan launch.Exit, error) {
	command.Stdout, command.Stderr = log, log
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	return launch.StartHelper(command)
}

func (r *runner) isInterrupted() bool {
	select {
	case sig := <-r.signals:
		r.interrupt = sig.(syscall.Signal)
	default:
	}
	return r.interrupt != 0
}
