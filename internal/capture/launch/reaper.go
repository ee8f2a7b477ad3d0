package launch

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// children is process-wide because waiting for children is.
var children = reaper{helpers: map[int]chan<- Exit{}}

// reaper collects the children that end, and hands each exit to its owner.
type reaper struct {
	started sync.Once

	// mu is held while forking, reaping and signalling, so a child is registered before
	// it is reaped, and never signalled afterwards.
	mu      sync.Mutex
	job     *Job
	helpers map[int]chan<- Exit
}

// StartHelper starts cmd as a child that is no part of the job. The channel delivers
// its exit once cmd's output has been copied; do not call cmd.Wait.
func StartHelper(cmd *exec.Cmd) (<-chan Exit, error) {
	children.lockForStart()
	defer children.mu.Unlock()
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("start %s: %w", cmd.Path, err)
	}
	reaped, finished := make(chan Exit, 1), make(chan Exit, 1)
	children.helpers[cmd.Process.Pid] = reaped
	go func() {
		exit := <-reaped
		_ = cmd.Wait() // finds no child, but finishes the copying and closes the pipes
		finished <- exit
	}()
	return finished, nil
}

// StartBackground is StartHelper for a caller that only waits. The channel is closed when cmd has ended.
func StartBackground(cmd *exec.Cmd) (<-chan struct{}, error) {
	exits, err := StartHelper(cmd)
	if err != nil {
		return nil, err
	}
	ended := make(chan struct{})
	go func() { <-exits; close(ended) }()
	return ended, nil
}

// IsHelper reports whether pid is a child that works for us rather than for the job:
// one from StartHelper, or the idle process that helps to relay signals. Whoever walks
// our children must skip these.
func IsHelper(pid int) bool {
	children.mu.Lock()
	defer children.mu.Unlock()
	return children.helpers[pid] != nil || children.isDetector(pid)
}

func (r *reaper) isDetector(pid int) bool {
	return r.job != nil && r.job.detector != nil && r.job.detector.pid == pid
}

func (r *reaper) currentJob() *Job {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.job
}

// lockForStart takes mu, with the reaper listening.
func (r *reaper) lockForStart() {
	r.started.Do(func() {
		childEnded := make(chan os.Signal, 1)
		signal.Notify(childEnded, syscall.SIGCHLD)
		go func() {
			for range childEnded {
				r.reapAll()
			}
		}()
	})
	r.mu.Lock()
}

func (r *reaper) reapAll() {
	const anyChild = -1
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.job != nil && r.reap(anyChild) {
		continue
	}
	// With no job, other children are their starters' to wait for.
	for pid := range r.helpers {
		r.reap(pid)
	}
}

// reap collects one child, and reports whether there was one to collect.
func (r *reaper) reap(which int) bool {
	var status syscall.WaitStatus
	var usage syscall.Rusage
	pid, err := syscall.Wait4(which, &status, syscall.WNOHANG, &usage)
	if err != nil || pid <= 0 {
		return false
	}
	exit := newExit(pid, status, &usage)
	switch {
	case r.helpers[pid] != nil:
		r.helpers[pid] <- exit
		delete(r.helpers, pid)
	case r.isDetector(pid):
		_ = r.job.detector.lifeline.Close()
		r.job.detector = nil
	default:
		r.job.deliver(exit)
	}
	return true
}

// adoptOrphans makes us the job's subreaper. If a sandbox refuses, orphans go to init
// and out of our sight, but the job still runs.
func adoptOrphans(adopt bool) {
	var setting uintptr
	if adopt {
		setting = 1
	}
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, setting, 0, 0, 0)
}
