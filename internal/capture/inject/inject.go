// Package inject loads the probe into Python processes that are already running.
//
// It stops a main thread at a safe point, and there runs probe/src/inject/stub.c, which only asks Python to load the
// probe as soon as it could import an extension.
package inject

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"whymem/internal/capture/probeipc"
	"whymem/internal/capture/proctree"
	"whymem/internal/sys/procfs"
	"whymem/internal/sys/ptrace"
	"whymem/probe"
)

const (
	// A thread is stopped this often in a tick, a millisecond apart, for about 50 microseconds each.
	stopsPerTick = 20
	// Without a safe point in this many seconds, a process is left alone.
	safePointPatience = 10.0
	// Most children end or exec within this many seconds, and a fork that has the probe sends a table by itself.
	youngestChild = 1.0
	// A process that has not loaded the probe after this many seconds is idle.
	idleAfter = 3.0
)

// Injector enters the processes of one job.
type Injector struct {
	proc    *procfs.FS
	folder  *folder
	say     func(format string, arguments ...any)
	entries map[*proctree.Process]*entry
}

// entry is the attempt on one process.
type entry struct {
	*program
	memory *os.File
	since  float64
	// requestAt is 0 until the stub has run.
	requestAt      uint64
	isOver, isIdle bool
}

// New checks that at least one of a job's processes can be entered, and prepares that. The first is the job's root.
func New(proc *procfs.FS, processes []*proctree.Process, say func(string, ...any)) (*Injector, error) {
	in := &Injector{proc: proc, say: say, entries: map[*proctree.Process]*entry{}}
	refusal := errNotPython
	for _, p := range processes {
		e := &entry{}
		err := in.examine(e, p)
		e.close()
		if err == nil {
			in.folder, err = newFolder(p.Handle.Root())
			return in, err
		} else if errors.Is(refusal, errNotPython) {
			refusal = err
		}
	}
	if errors.Is(refusal, errNotPython) && len(processes) > 1 {
		refusal = fmt.Errorf("%w, nor is any process below it", refusal)
	}
	return nil, refusal
}

// Tables is where the probes send theirs.
func (in *Injector) Tables() *probeipc.Listener { return in.folder.listener }

func (in *Injector) examine(e *entry, p *proctree.Process) (err error) {
	if e.memory, err = p.Handle.WritableMemory(); os.IsPermission(err) {
		return whyDenied(in.proc, p.Handle)
	} else if err != nil {
		return err
	}
	if e.program, err = readProgram(p.Handle, e.memory); err != nil {
		return err
	}
	return checkTraceable(in.proc, p.Handle)
}

// Advance takes each process one step further. A process that cannot be entered gets the reason as its NoProbe.
func (in *Injector) Advance(tree *proctree.Tree) {
	for p, e := range in.entries {
		if p.Ended {
			e.close()
			delete(in.entries, p)
		}
	}
	for _, p := range tree.Ordered {
		e := in.entries[p]
		if e == nil && (p.Table != nil || p.BorrowsMemory || p.Stat.Age() < youngestChild && p.Born > 0) || e != nil && e.isOver {
			continue
		}
		var err error
		if e == nil {
			e = &entry{since: tree.Now}
			in.entries[p], p.IsEnteredLate = e, true
			err = in.examine(e, p)
		}
		if err == nil {
			err = in.advance(e, p, tree.Now-e.since)
		}
		if err != nil {
			e.close()
			p.NoProbe = err.Error()
			if stat, gone := p.Handle.Stat(); gone == nil && !stat.Ended && !errors.Is(err, errNotPython) {
				in.say("process %d is seen only from outside: %v", p.PID, err)
			}
		}
	}
}

func (in *Injector) advance(e *entry, p *proctree.Process, waited float64) error {
	for stops := 0; e.requestAt == 0 && stops < stopsPerTick; stops++ {
		if err := in.start(e, p); !errors.Is(err, ptrace.ErrBusy) {
			return err
		}
		time.Sleep(time.Millisecond)
	}
	if e.requestAt == 0 && waited > safePointPatience {
		return fmt.Errorf("its main thread came to no safe point in %.0f s", safePointPatience)
	} else if e.requestAt == 0 {
		return nil
	}
	var now request
	switch err := binary.Read(io.NewSectionReader(e.memory, int64(e.requestAt), int64(binary.Size(now))), binary.LittleEndian, &now); {
	case err != nil:
		return err
	case now.State == failed:
		return errors.New(now.failure())
	case now.State == entered:
		p.NoProbe = ""
		e.close()
	case waited > idleAfter && !e.isIdle:
		e.isIdle, p.NoProbe = true, "it has run no Python since whymem came"
		in.say("process %d is idle; the probe will enter it when it next runs Python", p.PID)
	}
	return nil
}

// start runs the stub, if the main thread is at a safe point.
func (in *Injector) start(e *entry, p *proctree.Process) error {
	tracing, err := p.Handle.Tracing()
	if err != nil {
		return err
	} else if slices.Contains(partialCalls, p.Handle.WaitingCall()) {
		return ptrace.ErrBusy
	}
	return ptrace.WhileStopped(p.PID, func(thread *ptrace.Thread) error {
		stub, asked := probe.Stub(), e.request
		// The file of memory stays with the old program after an exec, and then reads nothing.
		if _, err := e.memory.ReadAt(make([]byte, 1), int64(asked.Stub)); err != nil {
			return errors.New("it has started another program")
		}
		stat, err := p.Handle.Stat()
		if err != nil || !e.isAtSafePoint(thread, e.memory, tracing.Caught) {
			return ptrace.ErrBusy
		}
		// A main thread may wait for ever while others work. But only a process that has threads gets one more.
		if stat.Threads > 1 {
			asked.UsesThread = 1
		}
		copy(asked.EnterName[:], enterName)
		copy(asked.Probe[:], in.folder.pathOf(probe.InjectedName()))
		copy(asked.Socket[:], in.folder.pathOf(socketName))
		if err := errors.Join(thread.WriteCode(asked.Stub, stub), thread.WriteCode(asked.Stub-uint64(len(stubMark)), []byte(stubMark))); err != nil {
			return err
		}
		at, hasBegun, err := thread.Call(e.memory, asked.Stub, asked.Stub+uint64(len(stub)), func(frame uint64) []byte {
			asked.SignalFrame = frame
			return encode(&asked)
		})
		switch {
		case err != nil && hasBegun:
			// The stub goes on by itself, and we never learn where its request is.
			in.folder.mustStay = true
			e.close()
			return nil
		case err == nil && at == 0:
			return ptrace.ErrBusy
		}
		e.requestAt = at
		return err
	})
}

func (e *entry) close() {
	if !e.isOver && e.memory != nil {
		e.memory.Close()
	}
	e.isOver, e.program = true, nil
}

// Close cancels the requests that still wait, and removes the folder. The probes then go quiet.
func (in *Injector) Close() {
	for _, e := range in.entries {
		if e.requestAt != 0 && !e.isOver {
			_, _ = e.memory.WriteAt(encode(uint64(cancelled)), int64(e.requestAt)) // fails only if it has ended
		}
		e.close()
	}
	in.folder.remove()
}
