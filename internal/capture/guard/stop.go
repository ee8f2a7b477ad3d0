package guard

import (
	"syscall"
	"time"

	"whymem/internal/record"
)

const (
	// While a job is being stopped its processes are looked at this often at least.
	stoppingWait = 20 * time.Millisecond
	// A process that is stuck in a driver or a dead mount outlasts SIGKILL, and must not keep whymem waiting for ever.
	killPatience = 30 * time.Second
)

// stop is the ending of a job, which once begun is carried through.
type stop struct {
	signal   syscall.Signal
	deadline time.Time
	told     map[*member]bool
	killed   bool
}

// tell signals the processes at the top of the tree, each once. Workers are spared, since a job cannot save its state
// while they die under it; but when a wrapping script ends, the program that it ran is at the top.
func (s *stop) tell(f *family) {
	for _, m := range f.jobMembers() {
		if m.stat.Parent == f.self && !s.told[m] {
			s.told[m] = true
			m.send(s.signal)
			m.send(syscall.SIGCONT) // one that is suspended could not act on it
		}
	}
}

// send reads the process first, through a descriptor that stays with it, so that a PID that was reused is left alone.
func (m *member) send(signal syscall.Signal) {
	if stat, err := m.handle.Stat(); err == nil && stat.Started == m.stat.Started {
		_ = syscall.Kill(m.handle.PID, signal) // fails only if it has ended, or has become another user's
	}
}

func (g *Guard) beginStop(action record.Action, signal syscall.Signal, grace time.Duration) {
	action.Did, action.Signal = record.Signaled, int(signal)
	g.outcome = &action
	g.stop = &stop{signal: signal, deadline: time.Now().Add(grace), told: map[*member]bool{}}
	g.note(action)
}

func (g *Guard) kill(action record.Action) {
	if !g.stop.killed {
		g.stop.killed, g.stop.deadline = true, time.Now().Add(killPatience)
		action.Did = record.Killed
		g.note(action)
	}
}

// continueStop reports whether the job is gone.
func (g *Guard) continueStop() bool {
	isLate := time.Now().After(g.stop.deadline)
	job := g.family.jobMembers()
	if (len(job) == 0 && g.family.isSettled()) || (isLate && g.stop.killed) {
		return true
	}
	if isLate {
		g.kill(record.Action{})
	}
	if !g.stop.killed {
		g.stop.tell(g.family)
		return false
	}
	for _, m := range job {
		m.send(syscall.SIGKILL)
	}
	return false
}
