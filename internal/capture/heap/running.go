package heap

import (
	"cmp"
	"slices"
	"strings"

	"whymem/internal/analysis/trend"
	"whymem/internal/capture/pyframes"
	"whymem/internal/record"
)

const (
	// A stack that has made more blocks than this repeats, even within one call of the user's. So does one that makes its
	// third block this many seconds after its first, as in each epoch.
	oneCallsBlocks               = 16
	slowRepeats, slowRepeatAfter = 3, 30.0
)

// making is how many blocks a stack's samples have stood for, and when the first was.
type making struct {
	blocks int
	since  float64
}

func (r *Reader) noteMade(p *Process, s *slot) {
	if s.source.Kind == "" || s.source.Kind == record.Mapped || !r.Stacks.IsSingle(s.source.Stack) {
		return
	}
	made := p.heap.made[s.source.Stack]
	made = making{made.blocks + max(int(s.blocksStoodFor()), 1), cmp.Or(made.since, r.Tree.Now)}
	p.heap.made[s.source.Stack] = made
	if made.blocks > oneCallsBlocks || (made.blocks >= slowRepeats && r.Tree.Now-made.since > slowRepeatAfter) {
		r.Stacks.Repeat(s.source.Stack)
		delete(p.heap.made, s.source.Stack)
	}
}

// noteFilled is noteMade for a pool, which has no blocks to count.
func (r *Reader) noteFilled(p *Process, stack record.StackID) {
	if !r.Stacks.IsSingle(stack) {
		return
	}
	since := cmp.Or(p.heap.made[stack].since, r.Tree.Now)
	if p.heap.made[stack] = (making{since: since}); r.Tree.Now-since > trend.LongRun {
		r.Stacks.Repeat(stack)
	}
}

// largest is the process with the most anonymous memory, or nil.
func (r *Reader) largest() *Process {
	if len(r.Processes) == 0 {
		return nil
	}
	return slices.MaxFunc(r.Processes, func(a, b *Process) int { return cmp.Compare(a.Status.Anon, b.Status.Anon) })
}

// frames returns nil for a process whose Python frames cannot be read.
func (p *Process) frames() *pyframes.Reader {
	if p.frameReader == nil && p.Table != nil && p.Table.Header.Frames.MainThread != 0 {
		p.frameReader = pyframes.New(p.Handle, p.Table.Header.Frames)
	}
	return p.frameReader
}

// ReadRunning notes what the largest process's main thread is doing.
func (r *Reader) ReadRunning() {
	for _, p := range r.Processes {
		p.running, p.waitsAt = nil, 0
	}
	if p := r.largest(); p != nil && p.frames() != nil {
		stack := p.frames().Main()
		p.running = p.UserFrames(stack)
		if last := len(stack) - 1; len(p.running) > 0 && stack[last].Module() == "threading.py" && strings.HasSuffix(stack[last].Function, "wait") {
			p.waitsAt = p.Running(p.running)
		}
	}
}

// forWaitingLine gives a library's own thread the line that waits for it. A pool of threads serves one line after
// another, and not just the one that started it.
func (r *Reader) forWaitingLine(p *Process, stack record.StackID) record.StackID {
	if p.waitsAt == 0 || r.Stacks.HasUser(stack) || r.Stacks.InLibraryImport(stack) {
		return stack
	}
	return r.Stacks.Beneath(p.waitsAt, stack)
}

// runningLine is the zero frame if none is known.
func (p *Process) runningLine() (line record.Frame) {
	if len(p.running) > 0 {
		line = p.running[len(p.running)-1]
	}
	return line
}
