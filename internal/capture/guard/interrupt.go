package guard

import (
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"whymem/internal/record"
	"whymem/internal/units"
)

const (
	// A job that lives on needs headroom to print a traceback, and for its user to look around and free something. So
	// the signal comes earlier by this share of its capacity, within these sizes, and by no more than an eighth.
	workingShare, largestWorkingShare       = 0.03, 0.125
	smallestWorkingRoom, largestWorkingRoom = 32 * units.MiB, 1 * units.GiB
	// What is taken within this many seconds of an interrupt was under way, and does not call for another.
	settlingTime = 0.25
	// The next interrupt comes when this share is left of the maximum headroom since the last one.
	nextInterruptShare = 0.6
	// The first interrupt gets this many seconds to work, however late it came.
	interruptPatience = 0.1
)

func workingRoom(capacity float64) float64 {
	return min(max(workingShare*capacity, smallestWorkingRoom), largestWorkingRoom, largestWorkingShare*capacity)
}

// approach is the interrupts since the job was last far from one limit.
type approach struct {
	hasBegun    bool
	first, last float64
	headroom    int64
}

// interruptStage adjusts the stage for a job that lives on after its signal. Such a job may stay near the limit, and
// is interrupted again only if it comes nearer.
func (p *approach) interruptStage(now float64, a assessment) stage {
	if now-p.last < settlingTime {
		p.headroom = a.headroom
	}
	p.headroom = max(p.headroom, a.headroom)
	switch {
	case a.stage < needsSignal:
		return a.stage
	case !p.hasBegun:
		p.hasBegun, p.first = true, now
	case a.stage == needsKill && now-p.first >= interruptPatience:
		return needsKill
	case now-p.last < settlingTime || float64(a.headroom) >= nextInterruptShare*float64(p.headroom):
		return needsRelief
	}
	p.last, p.headroom = now, a.headroom
	return needsSignal
}

// interrupt does what Ctrl-C and Jupyter's stop button do, so that a program which the job waits for ends too.
func (g *Guard) interrupt(action record.Action) {
	if time.Since(g.interruptedAt).Seconds() < settlingTime {
		return // for another limit
	}
	g.interruptedAt = time.Now()
	action.Did, action.Signal = record.Interrupted, int(syscall.SIGINT)
	g.note(action)
	ourGroup, _ := unix.Getpgid(0)
	for _, m := range g.family.jobMembers() {
		if group, _ := unix.Getpgid(m.handle.PID); group == ourGroup || m.stat.Parent == g.family.self {
			m.send(syscall.SIGINT)
		}
	}
}
