package launch

import (
	"os"
	"os/signal"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// relayed are the signals that people, schedulers and watchdogs send to a job.
// Those of job control keep their default action, which stops us along with the job.
var relayed = []syscall.Signal{
	syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGABRT, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM,
	syscall.SIGTERM, syscall.SIGWINCH,
}

// broadcastWindow is how long a signal waits to show whether the job got it too. Slurm
// and systemd signal each process in turn, which takes far less; and they allow seconds
// between TERM and KILL, so the delay costs the job nothing.
const broadcastWindow = 50 * time.Millisecond

// relay passes on to a job the signals that reached only us.
type relay struct {
	incoming chan os.Signal
	stopped  chan struct{}
}

// catchSignals prepares for the fork. A caught signal returns to its default in the
// job, and an ignored one stays ignored.
func catchSignals() *relay {
	const burst = 32 // several of each signal while we are busy
	r := &relay{
		incoming: make(chan os.Signal, burst),
		stopped:  make(chan struct{}),
	}
	surviveBrokenPipes()
	for _, sig := range ignoredAtStart {
		signal.Ignore(sig)
	}
	for _, sig := range relayed {
		if !slices.Contains(ignoredAtStart, sig) {
			signal.Notify(r.incoming, sig)
		}
	}
	return r
}

// catchIgnoredSignals follows the fork: a job under nohup may still install a handler.
func (r *relay) catchIgnoredSignals() {
	for _, sig := range relayed {
		if slices.Contains(ignoredAtStart, sig) {
			signal.Notify(r.incoming, sig)
		}
	}
}

func (r *relay) stop() {
	close(r.stopped)
	signal.Stop(r.incoming)
}

func (r *relay) run(job *Job) {
	for {
		select {
		case <-r.stopped:
			return
		case first := <-r.incoming:
			time.Sleep(broadcastWindow)
			batch := []syscall.Signal{first.(syscall.Signal)}
			for len(r.incoming) > 0 {
				batch = append(batch, (<-r.incoming).(syscall.Signal))
			}
			job.passOn(batch)
		}
	}
}

// passOn sends the job those signals of the batch that it did not get directly.
func (j *Job) passOn(batch []syscall.Signal) {
	children.mu.Lock()
	defer children.mu.Unlock()
	if j.ended {
		return
	}
	broadcast, known := j.detector.pending()
	if !known && inForeground() {
		broadcast = setOf(syscall.SIGINT, syscall.SIGQUIT, syscall.SIGWINCH) // most likely the terminal's
	}
	jobGroup, err := unix.Getpgid(j.PID)
	ourGroup, _ := unix.Getpgid(0)
	sharesOurGroup := err == nil && jobGroup == ourGroup

	if known && broadcast != 0 {
		j.detector.stop() // its pending signals cannot be cleared
		j.detector = startDetector()
	}
	for _, sig := range batch {
		if !sharesOurGroup || !broadcast.has(sig) {
			_ = syscall.Kill(j.PID, sig) // fails only if the job became another user
		}
	}
}

// inForeground reports whether our process group gets the terminal's Ctrl-C.
func inForeground() bool {
	terminal, err := unix.Open("/dev/tty", unix.O_RDONLY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer func() { _ = unix.Close(terminal) }()
	foreground, err := unix.IoctlGetUint32(terminal, unix.TIOCGPGRP)
	ourGroup, _ := unix.Getpgid(0)
	return err == nil && int(foreground) == ourGroup
}

// surviveBrokenPipes makes a write to a closed stderr fail rather than kill us. It
// catches SIGPIPE because ignoring it would pass to the job through exec.
var surviveBrokenPipes = sync.OnceFunc(func() {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
})
