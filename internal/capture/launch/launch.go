// Package launch runs a job so that it cannot tell that it is wrapped: it keeps its
// terminal, process group, descriptors, limits, signals and exit status.
//
// From Start until Close the package reaps every child of this process, so os/exec
// cannot wait for one. Start any other child with StartHelper.
package launch

import (
	"os"
	"runtime"
	"sync"
	"syscall"
)

// maxUnreadOrphans bounds the memory that unread exits take; later ones are dropped.
// It covers a whole process pool ending at once.
const maxUnreadOrphans = 4096

// Job is a command that Start started.
type Job struct {
	PID int

	exits     chan Exit
	relay     *relay
	closeOnce sync.Once

	// Guarded by children.mu.
	ended    bool
	detector *detector // nil where none can run
}

// Start runs command with the environment env, or with ours if env is nil. Its errors
// are of type *StartError. One job runs at a time; Start closes the one before.
func Start(command, env []string) (*Job, error) {
	if env == nil {
		env = os.Environ()
	}
	path, err := resolve(command, searchPath(env))
	if err != nil {
		return nil, err
	}
	if previous := children.currentJob(); previous != nil && previous.hasEnded() {
		previous.Close()
	}

	children.lockForStart()
	defer children.mu.Unlock()
	if children.job != nil {
		return nil, cannotStart(command[0], ExitFailed, "another job still runs; wait for it to end")
	}
	adoptOrphans(true)
	relay := catchSignals()
	var pid int
	onLastingThread(func() { pid, err = spawn(path, command, env) })
	if err != nil {
		relay.stop()
		adoptOrphans(false)
		return nil, err
	}
	relay.catchIgnoredSignals()

	job := &Job{PID: pid, exits: make(chan Exit, maxUnreadOrphans+1), relay: relay, detector: startDetector()}
	children.job = job
	go relay.run(job)
	return job, nil
}

// onLastingThread calls work on a thread that never ends. A job that asks for a signal at its parent's death gets it
// when the thread that forked ends, and Go ends a thread whenever a goroutine returns while locked to it.
func onLastingThread(work func()) {
	done := make(chan struct{})
	go func() {
		runtime.LockOSThread()
		work()
		close(done)
		select {}
	}()
	<-done
}

// spawn relies on ForkExec to restore the open-file limit that Go raised, and to leave
// alone each inherited descriptor, since only our own are close-on-exec.
func spawn(path string, command, env []string) (int, error) {
	defer maskForChildren(blockedAtStart)()
	attributes := &syscall.ProcAttr{Env: env, Files: []uintptr{0, 1, 2}}
	pid, err := syscall.ForkExec(path, command, attributes)
	if needsShell(path, err) {
		pid, err = syscall.ForkExec("/bin/sh", append([]string{"/bin/sh", "--", path}, command[1:]...), attributes)
	}
	if err != nil {
		return 0, explainExecError(command[0], err)
	}
	return pid, nil
}

// Exits delivers the exit of the job's own process and of each orphan. It is never
// closed. Orphans' exits are dropped when thousands lie unread; the job's own never is.
func (j *Job) Exits() <-chan Exit {
	return j.exits
}

// Signal sends sig to the job's own process. After its exit, when the PID may be
// another's, it returns os.ErrProcessDone.
func (j *Job) Signal(sig syscall.Signal) error {
	children.mu.Lock()
	defer children.mu.Unlock()
	if j.ended {
		return os.ErrProcessDone
	}
	return os.NewSyscallError("kill", syscall.Kill(j.PID, sig))
}

// Close stops reaping and catching signals; until then a TERM cannot cut the recording
// short. It does not end the job. A process that is about to exit need not call it.
func (j *Job) Close() {
	j.closeOnce.Do(func() {
		j.relay.stop()
		children.mu.Lock()
		defer children.mu.Unlock()
		j.end()
		children.job = nil
		adoptOrphans(false)
	})
}

func (j *Job) hasEnded() bool {
	children.mu.Lock()
	defer children.mu.Unlock()
	return j.ended
}

// end needs children.mu.
func (j *Job) end() {
	j.ended = true
	j.detector.stop()
	j.detector = nil
}

// deliver needs children.mu. It never blocks: the channel's last slot is kept for the job.
func (j *Job) deliver(exit Exit) {
	if exit.PID == j.PID && !j.ended {
		j.end()
		j.exits <- exit
	} else if len(j.exits) < maxUnreadOrphans {
		j.exits <- exit
	}
}
