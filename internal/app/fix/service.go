package fix

import (
	"errors"
	"os"
	"os/exec"
	"syscall"
	"time"

	"whymem/internal/analysis/trial"
	"whymem/internal/capture/launch"
	"whymem/internal/units"
)

const (
	// A service that dies closes its connections first, so its load may fail this long before it has exited.
	exitLag = time.Second
	// headStart lets a service stop its workers in its own way, before each of them gets TERM.
	headStart = 2 * time.Second
	// These are a shell's statuses for a command that cannot be run, which no retry will mend.
	exitNotExecutable, exitNotFound = 126, 127
)

// Load is the work that each run of a service is given.
type Load struct {
	// Command and Ready are lines for /bin/sh. Ready, if not "", succeeds once the service can take the load.
	Command, Ready string
	// Timeout is how long the service has to get ready.
	Timeout time.Duration
}

// event is what ended a wait.
type event int

const (
	commandEnded event = iota
	timeUp
	serviceEnded
	interrupted
)

// service is one run of a service under its load. The load is our child and not the recorder's, so its memory is in
// no recording.
type service struct {
	Load
	runner *runner
	line   progress
	// bound, if not 0, ends the load after this long.
	bound time.Duration
	// isListener is set if an earlier run has listened on a socket.
	isListener bool

	recorder int
	exits    <-chan launch.Exit
	started  time.Time
	// exit is nil while the recorder runs.
	exit *launch.Exit

	activity activity
	result   trial.Load
	// loadBegan is when the attempt that went through did, or else the first one, since a failed load may be what
	// used up the service's memory. loadEnded is when the last one did.
	loadBegan, loadEnded time.Time
	// wasListening is set if the service listened when the last attempt began.
	wasListening bool
}

// run starts the recorder of the service, applies the load, and returns once nothing is left of either.
func (s *service) run(recorder *exec.Cmd, log *os.File) (err error) {
	s.exits, err = s.runner.startJob(recorder, log)
	if err != nil {
		return err
	}
	s.recorder, s.started = recorder.Process.Pid, time.Now()
	s.activity = activity{tree: s.runner.tree, recorder: s.recorder}
	err = s.applyLoad()
	if s.result.End == trial.Failed {
		s.await(nil, exitLag)
	}
	s.result.HasServiceEnded, s.result.Addresses = s.exit != nil, s.activity.addresses()
	return errors.Join(err, s.stop())
}

// stop gives TERM to the recorder, which passes it on to the service's own process, and then ends whatever is left.
func (s *service) stop() error {
	if s.exit == nil && s.runner.interrupt == 0 {
		_ = syscall.Kill(s.recorder, syscall.SIGTERM) // an error only says that it has just ended
		s.await(nil, headStart)
	}
	var killNow <-chan os.Signal // a first signal is left for isInterrupted
	if s.runner.interrupt != 0 {
		killNow = s.runner.signals
	}
	err := s.runner.tree.end(s.recorder, killNow)
	if s.result.End != trial.Finished {
		time.Sleep(signalLag)
	}
	s.runner.isInterrupted()
	return err
}

// await waits for a command, or with nil for the timeout alone. A timeout of 0 is none.
func (s *service) await(command <-chan launch.Exit, timeout time.Duration) (event, launch.Exit) {
	switch {
	case s.runner.interrupt != 0:
		return interrupted, launch.Exit{}
	case s.exit != nil && command == nil:
		return serviceEnded, launch.Exit{}
	}
	var deadline <-chan time.Time
	if timeout != 0 {
		deadline = time.After(timeout)
	}
	for ticks := time.Tick(tick); ; {
		s.line.waiting(time.Since(s.started))
		select {
		case <-ticks:
		case exit := <-command:
			return commandEnded, exit
		case <-deadline:
			return timeUp, launch.Exit{}
		case exit := <-s.exits:
			s.exit = &exit
			return serviceEnded, launch.Exit{}
		case sig := <-s.runner.signals:
			s.runner.interrupt = sig.(syscall.Signal)
			return interrupted, launch.Exit{}
		}
	}
}

// shellRun is how one run of a shell line went.
type shellRun struct {
	event  event
	status int
	took   time.Duration
}

func (r shellRun) hasSucceeded() bool { return r.event == commandEnded && r.status == 0 }
func (r shellRun) cannotRun() bool    { return r.status == exitNotExecutable || r.status == exitNotFound }

// shell runs a line with its output in the load's log, in place of the last one's, and leaves nothing of it behind.
func (s *service) shell(line string, timeout time.Duration) (ran shellRun, err error) {
	log, err := os.OpenFile(s.result.Log, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_APPEND, 0o600)
	if err != nil {
		return ran, err
	}
	defer log.Close()
	command, began := exec.Command("/bin/sh", "-c", line), time.Now()
	command.Env = unbufferedEnvironment()
	exits, err := start(command, log)
	if err != nil {
		return ran, err
	}
	event, exit := s.await(exits, timeout)
	if event == serviceEnded && s.exit.Status() == 0 {
		// The load's last request may have told the service to exit.
		if next, loadExit := s.await(exits, exitLag); next != timeUp {
			event, exit = next, loadExit
		}
	}
	ran = shellRun{event, exit.Status(), time.Since(began)}
	if event == interrupted {
		return ran, nil // stop ends both trees at once
	}
	return ran, s.runner.tree.endBeside(s.recorder)
}

func roundSeconds(d time.Duration) float64 { return d.Round(time.Millisecond).Seconds() }
func roundDuration(d time.Duration) string { return units.Duration(d.Round(time.Second).Seconds()) }
